//! What people do with their own account.

use std::time::SystemTime;

use super::support::*;

#[tokio::test]
async fn an_account_is_read_as_it_was_registered_also_after_kill_9() {
    let mut weft = Weft::up("").await;
    let request = api::RegisterRequest { display_name: " Alice L. ".into(), ..with_contacts("Alice") };
    let user = weft.visitor().register(request).await.unwrap();
    assert_eq!(
        [&*user.username, &user.display_name, &user.mail, &user.phone],
        ["alice", "Alice L.", MAIL, PHONE]
    );
    assert_eq!((user.roles.len(), user.disabled), (0, false));
    let alice = weft.visitor().log_in("alice").await;

    weft.restart().await;
    for (port, name) in [(weft.gateway, ""), (weft.gateway, "ALICE"), (weft.mesh, "alice")] {
        assert_eq!(alice.via(port).get(name).await.unwrap(), user);
    }
    assert!(!weft.visitor().is_free("alice").await.unwrap());
}

#[tokio::test]
async fn ids_are_uuids_of_version_7_in_the_order_of_time() {
    let (weft, mut ids) = (Weft::up("").await, Vec::new());
    for name in ["zed", "mia", "abe"] {
        let user = weft.visitor().register(registration(name)).await.unwrap();
        let id = uuid::Uuid::parse_str(&user.id).unwrap();
        assert_eq!(id.get_version_num(), 7);
        let (seconds, _) = id.get_timestamp().unwrap().to_unix();
        assert!(seconds.abs_diff(user.create_time.unwrap().seconds as u64) < PATIENCE.as_secs());
        ids.push(user.id);
    }
    assert!(ids.is_sorted(), "{ids:?}");
}

#[tokio::test]
async fn a_registration_with_a_bad_field_names_the_field_and_takes_no_name() {
    let weft = Weft::up("").await;
    let (visitor, good) = (weft.visitor(), || registration("alice.liddell"));
    for (fault, request) in [
        ("password", api::RegisterRequest { password: "7 chars".into(), ..good() }),
        ("password", api::RegisterRequest { password: "x".repeat(1025), ..good() }),
        ("password", api::RegisterRequest { password: "Alice.Liddell".into(), ..good() }),
        ("mail", api::RegisterRequest { mail: "nowhere".into(), ..good() }),
        ("phone", api::RegisterRequest { phone: "1234".into(), ..good() }),
        ("display_name", api::RegisterRequest { display_name: "two\nlines".into(), ..good() }),
        ("16 KiB", api::RegisterRequest { display_name: "x".repeat(17 << 10), ..good() }),
    ] {
        assert_has(&refusal(visitor.register(request).await, ErrorKind::BadRequest), &[fault]);
    }
    visitor.register(api::RegisterRequest { password: "x".repeat(1024), ..good() }).await.unwrap();
}

#[tokio::test]
async fn an_update_changes_what_its_mask_names_or_else_what_is_not_empty() {
    let weft = Weft::up("").await;
    weft.visitor().register(with_contacts("alice")).await.unwrap();
    let alice = weft.visitor().log_in("alice").await;
    let user = |[display_name, mail, phone]: [&str; 3]| api::User {
        display_name: display_name.into(),
        mail: mail.into(),
        phone: phone.into(),
        roles: vec!["admin".into()],
        ..Default::default()
    };
    for (given, mask, expected) in [
        (["Al", "new@example.com", ""], &["display_name"][..], ["Al", MAIL, PHONE]),
        (["", "new@example.com", ""], &[], ["Al", "new@example.com", PHONE]),
        (["", "", ""], &["phone"], ["Al", "new@example.com", ""]),
        (["", "", "12345"], &["*"], ["", "", "12345"]),
        (["", "", ""], &["mail", "phone"], ["", "", ""]),
    ] {
        let updated = alice.update(user(given), mask).await.unwrap();
        assert_eq!([&*updated.display_name, &updated.mail, &updated.phone], expected, "{mask:?}");
        assert_eq!((updated.roles.len(), &updated), (0, &alice.get("").await.unwrap()));
    }
    for path in ["roles", "username", "disabled", "id", "password"] {
        assert_has(&refusal(alice.update(user([""; 3]), &[path]).await, ErrorKind::BadRequest), &[path]);
    }
}

#[tokio::test]
async fn a_login_lasts_a_day_and_a_logout_ends_it_or_all() {
    let weft = Weft::up("").await;
    let (first, bob) = (weft.visitor().join("alice").await, weft.visitor().join("bob").await);
    let (second, third) = (first.log_in("alice").await, first.log_in("alice").await);
    let login = first.check_login().await.unwrap();
    let left =
        SystemTime::try_from(login.expire_time.unwrap()).unwrap().duration_since(SystemTime::now()).unwrap();
    assert_eq!((&*login.username, left.as_secs().div_ceil(60)), ("alice", 24 * 60));
    assert_eq!(first.token().len(), "weftu_".len() + 192 / 4);

    first.log_out(false).await;
    assert_eq!(error_kind(first.check_login().await), ErrorKind::Unauthenticated);
    second.log_out(true).await;
    assert_eq!(error_kind(third.check_login().await), ErrorKind::Unauthenticated);
    assert_eq!(bob.check_login().await.unwrap().username, "bob");
}

#[tokio::test]
async fn a_new_password_needs_the_old_one_and_replaces_it() {
    let weft = Weft::up("").await;
    let alice = weft.visitor().join("alice").await;
    assert_eq!(
        error_kind(alice.change_password("not the old", "battery staple").await),
        ErrorKind::LoginFailed
    );
    assert_eq!(error_kind(alice.change_password(PASSWORD, "short").await), ErrorKind::BadRequest);
    alice.change_password(PASSWORD, "battery staple").await.unwrap();
    assert_eq!(error_kind(alice.check_login().await), ErrorKind::Unauthenticated);
    assert_eq!(error_kind(alice.try_log_in("alice", PASSWORD).await), ErrorKind::LoginFailed);
    alice.try_log_in("alice", "battery staple").await.unwrap();
}

#[tokio::test]
async fn a_deletion_must_name_the_account_whose_name_then_stays_taken() {
    let mut weft = Weft::up("").await;
    let alice = weft.visitor().join("alice").await;
    assert_eq!(error_kind(alice.delete("").await), ErrorKind::UsernameInvalid);
    alice.delete("Alice").await.unwrap();

    weft.restart().await;
    weft.uses_filter().await;
    let visitor = weft.visitor();
    assert_eq!(error_kind(visitor.try_log_in("alice", PASSWORD).await), ErrorKind::LoginFailed);
    assert!(!visitor.is_free("alice").await.unwrap());
    assert_eq!(error_kind(visitor.register(registration("alice")).await), ErrorKind::UsernameTaken);
    assert_has(&weft.users("create alice").await.failure(), &["A0111"]);
    assert_has(&weft.users("enable alice").await.failure(), &["there is no user alice"]);
}

#[tokio::test]
async fn the_gateway_serves_only_the_services_methods_and_can_be_told_not_to() {
    let weft = Weft::up("").await;
    for path in ["/weft.user.v1.UserService/Nothing", "/weft.user.v1.UserService/"] {
        assert_eq!(error_kind(call(weft.gateway, path).await), ErrorKind::NoRoute, "{path}");
    }
    assert_eq!(http_get(weft.gateway, "/weft.user.v1.UserService/Login", &[]).await.status(), 400);
    assert!(Reflection::v1(weft.gateway).list().await.contains(&"weft.user.v1.UserService".into()));

    let edge = weft.edge("gateway: {never_route: [weft.user.v1.UserService]}").await;
    assert_eq!(error_kind(edge.visitor().is_free("alice").await), ErrorKind::NoRoute);
    assert!(!Reflection::v1(edge.gateway).knows("weft.user.v1.UserService").await);
}
