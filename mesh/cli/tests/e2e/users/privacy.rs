//! Nobody reads or changes another's account.

use super::support::*;

async fn assert_kept_out(person: &Person, kind: ErrorKind) {
    // An account that does not exist gives the same answer.
    for name in ["alice", "ＡＬＩＣＥ", "unknown"] {
        let change =
            api::User { username: name.into(), mail: "mine@example.com".into(), ..Default::default() };
        assert_eq!(error_kind(person.get(name).await), kind, "{person:?}");
        assert_eq!(error_kind(person.update(change, &[]).await), kind, "{person:?}");
        assert_eq!(error_kind(person.delete(name).await), kind, "{person:?}");
    }
}

async fn only_alice_reaches_her_account(weft: Weft) {
    let (edge, user) = (weft.edge("").await, weft.visitor().register(with_contacts("alice")).await.unwrap());
    let (alice, mallory) = (weft.visitor().log_in("alice").await, weft.visitor().join("mallory").await);
    weft.users("roles mallory admin").await.success();
    let forging = |person: &Person| {
        let person = person.sending("x-weft-user", "alice").sending("x-weft-roles", "admin");
        person.sending("x-weft-origin", "127.0.0.1").sending("x-weft-authorization", alice.bearer())
    };
    for port in [weft.gateway, edge.gateway] {
        let stranger = Person::at(port);
        for person in
            [forging(&stranger), stranger.bearing(ADMIN_TOKEN), stranger.bearing("weftu_0"), stranger]
        {
            assert_kept_out(&person, ErrorKind::Unauthenticated).await;
        }
    }
    for port in [weft.gateway, edge.gateway, weft.mesh] {
        assert_kept_out(&mallory.via(port), ErrorKind::Forbidden).await;
        assert_kept_out(&forging(&mallory.via(port)), ErrorKind::Forbidden).await;
        assert_eq!(alice.via(port).get("alice").await.unwrap(), user);
    }
}

#[tokio::test]
async fn a_mesh_on_loopback_lends_a_gateways_callers_no_rights() {
    only_alice_reaches_her_account(Weft::up("").await).await;
}

#[tokio::test]
async fn a_gateways_token_lends_its_callers_no_rights() {
    only_alice_reaches_her_account(Weft::guarded().await).await;
}

#[tokio::test]
async fn an_admin_sees_mails_and_phones_only_masked() {
    let weft = Weft::guarded().await;
    let admin = Person::at(weft.mesh).bearing(ADMIN_TOKEN);
    let rename = api::User { username: "alice".into(), display_name: "Al".into(), ..Default::default() };
    let create = api::CreateUserRequest { user: Some(with_contacts("bob")), roles: Vec::new() };
    for user in [
        admin.register(with_contacts("alice")).await.unwrap(),
        admin.get("alice").await.unwrap(),
        admin.update(rename, &[]).await.unwrap(),
        weft.user_admin().create_user(create).await.unwrap().into_inner().user.unwrap(),
    ] {
        assert_eq!([user.mail, user.phone], ["l***@example.com", "****8000"]);
    }
    let masked = admin.get("alice").await.unwrap();
    assert_eq!(error_kind(admin.update(masked, &[]).await), ErrorKind::BadRequest);
    assert_eq!(weft.visitor().log_in("alice").await.get("").await.unwrap().mail, MAIL);
}
