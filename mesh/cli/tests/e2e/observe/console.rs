//! The console's API. The browser's tests drive its pages.

use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::*;

const JSON: &str = "content-type: application/json\r\n";
const FORCE: &str = "weft.discovery.v1.DiscoveryService/ForceBreaker";

async fn post(weft: &Weft, method: &str, headers: &str, body: &Value) -> (u16, Value) {
    let (mut stream, body) = (connect(weft.admin).await, body.to_string());
    let head =
        format!("host: {}\r\nconnection: close\r\ncontent-length: {}\r\n{headers}", weft.admin, body.len());
    stream.write_all(format!("POST /api/{method} HTTP/1.1\r\n{head}\r\n{body}").as_bytes()).await.unwrap();
    let reply = String::from_utf8(until_closed(&mut stream).await).unwrap();
    let body = &reply[reply.find("\r\n\r\n").unwrap()..];
    let body = &body[body.find('{').unwrap()..=body.rfind('}').unwrap()];
    (reply[9..12].parse().unwrap(), serde_json::from_str(body).unwrap())
}

async fn read(weft: &Weft, method: &str, body: Value) -> Value {
    let (status, reply) = post(weft, method, JSON, &body).await;
    assert_eq!(status, 200, "{reply}");
    reply
}

fn opening() -> Value {
    json!({"breaker": {"service": "orders", "state": "FORCED_STATE_OPEN"}})
}

#[tokio::test]
async fn no_form_and_no_other_site_can_act_but_a_link_opens_the_page() {
    let weft = Weft::up("").await;
    let as_json = |header: &str| format!("{JSON}{header}\r\n");
    for (headers, status) in [
        ("content-type: text/plain\r\n".to_owned(), 415),
        (as_json("origin: http://shop.example"), 403),
        (as_json("sec-fetch-site: same-site"), 403),
        (as_json("sec-fetch-site: cross-site\r\nsec-fetch-dest: document"), 403),
    ] {
        assert_eq!(post(&weft, FORCE, &headers, &opening()).await.0, status, "{headers}");
    }
    assert_eq!(weft.run(&["breakers", "--json"]).await.success(), "[]\n");

    let page =
        http_get(weft.admin, "/", &[("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "document")]).await;
    assert_has(
        page.headers()["content-security-policy"].to_str().unwrap(),
        &["default-src 'none'", "frame-ancestors 'none'"],
    );
    assert_eq!(
        http_get(weft.admin, "/", &[("host", "rebound.example"), ("sec-fetch-dest", "document")])
            .await
            .status(),
        403
    );
}

#[tokio::test]
async fn a_role_elsewhere_is_called_as_the_operator() {
    let discovery =
        Setup::new("require_tokens: true").admin_token().args(&["--only", "discovery"]).start().await;
    let setup = Setup::new("require_tokens: true").admin_token().env("WEFT_TOKEN", "the-process-own-token");
    let admin = setup.args(&["--only", "admin", "--mesh", &discovery.mesh.to_string()]).start().await;
    assert_eq!(post(&admin, FORCE, JSON, &opening()).await.0, 401);

    let signed_in = format!("{JSON}authorization: Bearer {ADMIN_TOKEN}\r\n");
    assert_eq!(post(&admin, FORCE, &signed_in, &opening()).await, (200, json!({})));
    discovery.process.logs(r#"by="root""#).await;
    assert_eq!(
        post(&admin, "weft.queue.v1.DelayQueueService/Stats", &signed_in, &json!({})).await.1["code"],
        "C0111"
    );
    assert_has(http_get(discovery.admin, "/", &[]).await.body(), &["runs the admin role"]);
}

#[tokio::test]
async fn no_request_gets_a_secret_out() {
    let weft = Weft::up("").await;
    let (folder, cipher) =
        (tempfile::tempdir().unwrap(), weft.run(&["config", "encrypt", "orders", "hunter1"]).await.success());
    for (name, password) in
        [("orders.yml", "hunter2"), ("orders.yml", "hunter3"), ("orders-prod.yml", "hunter4")]
    {
        let (file, cipher) = (folder.path().join(name), cipher.trim());
        std::fs::write(
            &file,
            format!("a: '{cipher}'\nb: ${{a}}\ndb:\n  password: {password}\n  url: x${{db.password}}\n"),
        )
        .unwrap();
        weft.run(&["config", "publish", file.to_str().unwrap()]).await.success();
    }
    let config =
        async |method: &str, body| read(&weft, &format!("weft.config.v1.ConfigService/{method}"), body).await;
    let values =
        config("GetConfig", json!({"application": "orders", "hideSecrets": false, "withOrigins": true}))
            .await;
    assert_eq!(
        values["properties"],
        json!({"a": "(hidden)", "b": "${a}", "db.password": "(hidden)", "db.url": "x${db.password}"})
    );
    assert_eq!(
        [&values["origins"]["db.password"]["secret"], &values["origins"]["b"]["secret"]],
        [true, false]
    );
    let diff = config("Diff", json!({"name": "orders.yml"})).await.to_string();
    assert!(diff.contains("+db.password: (hidden) (changed)") && !diff.contains("hunter"), "{diff}");
    for method in ["Decrypt", "GetDocument", "GetFile"] {
        assert_eq!(
            post(&weft, &format!("weft.config.v1.ConfigService/{method}"), JSON, &json!({})).await.0,
            404
        );
    }
    let expected = json!([{"name": "orders", "profiles": ["prod"], "sources": ["published"], "documents": ["orders.yml", "orders-prod.yml"]}]);
    assert_eq!(config("ListApplications", json!({})).await["applications"], expected);
}

#[tokio::test]
async fn instances_are_searched_and_paged_across_services() {
    let weft = Weft::up("").await;
    for (service, id, zone) in
        [("a", "1/x", "East"), ("a", "2", "west"), ("a-b", "1", "east"), ("c", "1", "east")]
    {
        weft.join(Instance { zone: zone.into(), ..unchecked(service, id) }).await;
    }
    weft.run(&["services", "disable", "c", "1"]).await.success();
    let all = async |mut request: Value| {
        let mut found = Vec::new();
        while request["pageToken"] != "" {
            let page = read(&weft, "weft.discovery.v1.DiscoveryService/ListInstances", request.clone()).await;
            found.extend(
                page["instances"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|it| format!("{}:{}", it["service"], it["id"]).replace('"', "")),
            );
            request["pageToken"] = page["nextPageToken"].clone();
        }
        found
    };
    assert_eq!(all(json!({"pageSize": 1})).await, ["a:1/x", "a:2", "a-b:1", "c:1"]);
    assert_eq!(all(json!({"pageSize": 1, "search": " eAST"})).await, ["a:1/x", "a-b:1", "c:1"]);
    assert_eq!(all(json!({"pageSize": 1, "service": "A"})).await, ["a:1/x", "a:2"]);
    assert_eq!(all(json!({"onlyTroubled": true})).await, ["c:1"]);
    let services =
        read(&weft, "weft.discovery.v1.DiscoveryService/ListServices", json!({"search": "b"})).await;
    assert_eq!(services["size"], json!({"serviceCount": 3, "instanceCount": 4, "servingCount": 3}));
    assert_eq!(services["services"].as_array().unwrap().len(), 1);
}
