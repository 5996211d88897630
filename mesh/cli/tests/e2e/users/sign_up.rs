//! Who may sign up, and how often.

use tonic_types::StatusExt;

use super::support::*;

async fn assert_closed(visitor: &Person) {
    assert_eq!(error_kind(visitor.register(registration("alice")).await), ErrorKind::RegistrationRefused);
    assert_eq!(error_kind(visitor.is_free("alice").await), ErrorKind::RegistrationRefused);
}

#[tokio::test]
async fn while_sign_up_is_closed_an_admin_makes_users_who_can_log_in() {
    let weft = Weft::up("user: {sign_up: closed}").await;
    assert_closed(&weft.visitor()).await;
    let password = weft.users("create alice").await.success();
    weft.visitor().try_log_in("alice", password.trim()).await.unwrap();
}

#[tokio::test]
async fn off_loopback_sign_up_is_closed_until_it_is_opened() {
    let mut weft = Setup::new("").listen("gateway", "0.0.0.0:0").start().await;
    let edge = Setup::new("").args(&["--only", "gateway", "--mesh", &weft.mesh.to_string()]);
    let edge = edge.listen("gateway", "0.0.0.0:0").start().await;
    assert_closed(&weft.visitor()).await;
    assert_closed(&edge.visitor()).await;

    weft.rewrite("user: {sign_up: open}");
    weft.restart().await;
    weft.visitor().join("alice").await;
}

#[tokio::test]
async fn sign_ups_are_counted_by_origin_without_those_of_taken_names() {
    let weft = Weft::up("user: {quotas: {sign_ups: {limit: 2, per: 1h}}}").await;
    let visitor = weft.visitor();
    visitor.register(registration("al")).await.unwrap();
    assert_eq!(error_kind(visitor.register(registration("al")).await), ErrorKind::UsernameTaken);
    visitor.register(registration("bo")).await.unwrap();

    let forger = visitor.sending("x-weft-origin", "192.0.2.1").sending("x-forwarded-for", "192.0.2.1");
    let status = forger.register(registration("cy")).await.unwrap_err();
    assert_eq!(status.get_details_retry_info().unwrap().retry_delay.unwrap().as_secs().div_ceil(100), 36);
    assert_eq!(error_kind(Err::<(), _>(status)), ErrorKind::OverQuota);
    Person::elsewhere(weft.gateway).register(registration("cy")).await.unwrap();
    weft.users("create di").await.success();
}

#[tokio::test]
async fn an_origin_gets_300_name_checks_and_a_registration_is_one() {
    let weft = Weft::up("").await;
    let visitor = weft.visitor();
    visitor.register(registration("al")).await.unwrap();
    let checks = join_all((0..310).map(|_| visitor.is_free("bo"))).await;
    assert_eq!(tally(checks), [("B0210", 11), ("OK", 299)].into());
    assert_eq!(error_kind(visitor.register(registration("al")).await), ErrorKind::OverQuota);
    assert!(Person::elsewhere(weft.gateway).is_free("bo").await.unwrap());
}

#[tokio::test]
async fn a_fault_in_the_settings_names_its_key() {
    for (yaml, key) in [
        ("sign_up: maybe", "sign_up"),
        ("blocked_names: [a b]", "blocked_names"),
        ("login_time: 0s", "login_time"),
        ("expected_names: 0", "expected_names"),
        ("false_positive_rate: 1", "false_positive_rate"),
        ("partitions: 0", "partitions"),
        ("quotas: {sign_ups: {limit: 0, per: 1h}}", "quotas.sign_ups"),
    ] {
        assert_has(&Setup::new(&format!("user: {{{yaml}}}")).refusal().await, &[&format!("user.{key}")]);
    }
}
