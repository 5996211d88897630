//! Wrong passwords.

use super::support::*;

pub const THREE_BY_ACCOUNT: &str = "user: {quotas: {guesses_by_account: {limit: 3, per: 1h}}}\n";

pub async fn guess_wrong(visitor: &Person, username: &str, times: usize) {
    for _ in 0..times {
        assert_eq!(error_kind(visitor.try_log_in(username, "a wrong guess").await), ErrorKind::LoginFailed);
    }
}

#[tokio::test]
async fn an_account_is_throttled_for_every_origin_until_a_reset() {
    let mut weft = Weft::up(THREE_BY_ACCOUNT).await;
    let alice = weft.visitor().join("alice").await;
    guess_wrong(&alice, "alice", 2).await;
    alice.log_in("alice").await;
    guess_wrong(&alice, "ALICE", 2).await;
    assert_eq!(
        error_kind(alice.change_password("a wrong guess", "battery staple").await),
        ErrorKind::LoginFailed
    );
    assert_eq!(error_kind(alice.change_password(PASSWORD, "battery staple").await), ErrorKind::OverQuota);

    weft.restart().await;
    let other = Person::elsewhere(weft.gateway);
    assert_eq!(error_kind(other.try_log_in("alice", PASSWORD).await), ErrorKind::OverQuota);
    assert_eq!(weft.metric(r#"weft_user_logins_total{result="throttled"}"#).await, 1.0);
    alice.via(weft.gateway).check_login().await.unwrap();
    other.join("bob").await;

    let password = weft.users("reset-password alice").await.success();
    other.try_log_in("alice", password.trim()).await.unwrap();
}

#[tokio::test]
async fn an_origin_is_throttled_for_every_account_whatever_it_claims() {
    let weft = Weft::up("user: {quotas: {guesses_by_origin: {limit: 3, per: 1h}}}").await;
    let alice = weft.visitor().join("alice").await;
    for name in ["bob", "not a name", "cy"] {
        alice.log_in("alice").await;
        guess_wrong(&alice, name, 1).await;
    }
    let forger = alice.sending("x-weft-origin", "192.0.2.1").sending("x-forwarded-for", "192.0.2.1");
    assert_eq!(error_kind(forger.try_log_in("alice", PASSWORD).await), ErrorKind::OverQuota);
    let direct = alice.via(weft.mesh).sending("x-weft-origin", "192.0.2.1");
    assert_eq!(error_kind(direct.change_password(PASSWORD, "battery staple").await), ErrorKind::OverQuota);
    Person::elsewhere(weft.gateway).log_in("alice").await;
}

#[tokio::test]
async fn a_throttle_ends_with_its_window() {
    let weft = Weft::up("user: {quotas: {guesses_by_account: {limit: 1, per: 2s}}}").await;
    let (alice, started) = (weft.visitor().join("alice").await, Instant::now());
    guess_wrong(&alice, "alice", 1).await;
    eventually("the right password works", async || alice.try_log_in("alice", PASSWORD).await.is_ok()).await;
    assert!(started.elapsed() >= ms(1990));
}

#[tokio::test]
async fn in_parallel_all_right_passwords_pass_and_few_wrong_ones_are_tried() {
    let weft = Weft::up(THREE_BY_ACCOUNT).await;
    let alice = weft.visitor().join("alice").await;
    assert_eq!(
        tally(join_all((0..20).map(|_| alice.try_log_in("alice", PASSWORD))).await),
        [("OK", 20)].into()
    );

    let counts = tally(join_all((0..100).map(|_| alice.try_log_in("alice", "a wrong guess"))).await);
    // Each of up to four threads can have one in hand when the limit is reached.
    assert!((3..=6).contains(&counts["A0200"]) && counts["A0200"] + counts["B0210"] == 100, "{counts:?}");
}

#[tokio::test]
async fn an_unknown_user_looks_like_a_wrong_password_and_is_throttled_alike() {
    let weft = Weft::up(THREE_BY_ACCOUNT).await;
    let visitor = weft.visitor();
    for name in ["alice", "disabled", "deleted"] {
        visitor.register(registration(name)).await.unwrap();
    }
    weft.users("disable disabled").await.success();
    weft.users("delete deleted").await.success();
    for (name, password) in [
        ("alice", "a wrong guess"),
        ("unknown", PASSWORD),
        ("disabled", PASSWORD),
        ("deleted", ""),
        ("?", PASSWORD),
    ] {
        for _ in 0..3 {
            let started = Instant::now();
            let message = refusal(visitor.try_log_in(name, password).await, ErrorKind::LoginFailed);
            assert_eq!(message, "the username or the password is wrong");
            assert!(started.elapsed() > ms(5), "no hash was made for {name}");
        }
        assert_eq!(error_kind(visitor.try_log_in(name, password).await), ErrorKind::OverQuota, "{name}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn five_hundred_logins_at_once_take_bounded_memory_and_hold_up_nobody_else() {
    let backend = Backend::start("a");
    let weft = Weft::up(&route_to(&backend, "auth: user")).await;
    let (alice, mut flood) = (weft.visitor().join("alice").await, tokio::task::JoinSet::new());
    let before = weft.process.peak_memory();
    for visitor in (0..10).flat_map(|_| std::iter::repeat_n(weft.visitor(), 50)) {
        flood.spawn(async move { visitor.log_in("alice").await });
    }
    for _ in 0..20 {
        soon(flood.join_next()).await.unwrap().unwrap();
        alice.seen_as().await.unwrap();
    }
    Person::elsewhere(weft.gateway).log_in("alice").await;
    assert!(weft.metric(r#"weft_user_logins_total{result="ok"}"#).await < 400.0, "the others had to wait");
    // All at once would take 9,500 MiB.
    assert!(weft.process.peak_memory() < before + 300, "{} MiB", weft.process.peak_memory());
}
