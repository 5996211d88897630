//! The user service over JSON.

use super::support::*;

#[tokio::test]
async fn an_account_lives_and_ends_by_its_http_paths() {
    let weft = Weft::up("").await;
    let credentials = json!({"username": "Zoë", "password": "correct horse"});
    assert_eq!(
        weft.get("/weft/v1/usernames/Zo%C3%AB").await.ok(),
        json!({"available": true, "username": "zoë"})
    );
    assert_eq!(weft.post("/weft/v1/users", &credentials).await.ok()["user"]["username"], "zoë");
    weft.post("/weft.user.v1.UserService/Register", &credentials).await.assert_error(409, "A0111", "");
    weft.post("/weft/v1/login", json!({"username": "zoë", "password": "wrong"}))
        .await
        .assert_error(401, "A0200", "");

    let log_in = async |body: &Value| {
        format!("Bearer {}", weft.post("/weft/v1/login", body).await.ok()["token"].as_str().unwrap())
    };
    let send = async |bearer: &str, line: &str, body: Value| {
        weft.send(line, &[JSON, ("authorization", bearer)], body.to_string()).await
    };
    let bearer = log_in(&credentials).await;
    send(&bearer, "PATCH /weft/v1/me", json!({"mail": "z@example.com"})).await.ok();
    assert_eq!(
        send(&bearer, "GET /weft/v1/users/zo%C3%AB", json!({})).await.ok()["user"]["mail"],
        "z@example.com"
    );
    send(&bearer, "POST /weft/v1/logout", json!({})).await.ok();
    send(&bearer, "GET /weft/v1/login", json!({})).await.assert_error(401, "A0300", "");

    let change = json!({"oldPassword": "correct horse", "newPassword": "battery staple"});
    send(&log_in(&credentials).await, "POST /weft/v1/password", change).await.ok();
    let bearer = log_in(&json!({"username": "zoë", "password": "battery staple"})).await;
    send(&bearer, "DELETE /weft/v1/users/zo%C3%AB", json!({})).await.ok();
    assert_eq!(send(&bearer, "GET /weft/v1/me", json!({})).await.status, 401);
}
