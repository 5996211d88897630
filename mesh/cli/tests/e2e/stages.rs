//! The `stage` example: the whole command line, with a stage of its own.

use std::{fs, path::Path, process::Command};

use tempfile::TempDir;

use crate::{filters::route_with, plain_http::with_routes, quotas::allowed_of, support::*};

struct Staged {
    gateway: SocketAddr,
    _process: Process,
    _folder: TempDir,
}

impl Staged {
    async fn up(yaml: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let listen = format!("listen: {{gateway: {ANY_PORT}, mesh: {ANY_PORT}, admin: {ANY_PORT}}}");
        fs::write(folder.path().join("weft.yaml"), format!("{yaml}\n{listen}")).unwrap();
        let example = Path::new(env!("CARGO_BIN_EXE_weft")).with_file_name("examples").join("stage");
        assert!(example.exists(), "run `cargo build --examples`, or a plain `cargo test`");
        let mut process = Process::spawn(Command::new(example).arg("up").env_clear().current_dir(&folder));
        process.prints("Try:").await;
        let banner = process.stdout();
        let gateway = banner.lines().find_map(|line| line.trim().strip_prefix("gateway ")).unwrap();
        Self { gateway: gateway.trim().parse().unwrap(), _process: process, _folder: folder }
    }

    async fn in_front_of_echo(keys: &str) -> (Self, Backend) {
        let backend = Backend::start("a");
        (Self::up(&route_with(backend.address, keys)).await, backend)
    }

    /// How many of ten calls get through.
    async fn allows(&self, user: &str, roles: &str) -> usize {
        allowed_of(self.gateway, 10, &[("x-demo-user", user), ("x-demo-roles", roles)]).await
    }
}

#[tokio::test]
async fn a_stage_can_refuse_a_call_before_it_is_forwarded() {
    let (staged, backend) = Staged::in_front_of_echo("").await;
    let reply =
        RawCaller::connect(staged.gateway).await.call(ECHO, &[("x-demo-user", "mallory")], &hello()).await;
    assert_eq!((error_kind(reply.result::<EchoResponse>()), backend.calls()), (ErrorKind::Forbidden, 0));
}

#[tokio::test]
async fn a_stage_runs_around_and_after_forwarding() {
    let (staged, _backend) = Staged::in_front_of_echo("").await;
    let reply = RawCaller::connect(staged.gateway).await.call(ECHO, &[], &slow(ms(100))).await;
    assert_eq!(reply.result::<EchoResponse>().unwrap().message, "hello");
    assert!(values(&reply.headers, "x-took-ms")[0].parse::<f64>().unwrap() >= 100.0, "{reply:?}");
    assert_eq!(values(&reply.headers, "x-served-by"), ["weft"]);
}

#[tokio::test]
async fn a_stage_can_answer_in_place_of_an_error() {
    let staged = Staged::up(&with_routes(&["{name: a, match: /a, to: absent}"])).await;
    let page = http_get(staged.gateway, "/b", &[]).await;
    assert_eq!((page.status().as_u16(), page.body().trim()), (404, "Nothing here"));
    assert_eq!(http_get(staged.gateway, "/a", &[]).await.status(), 503);
    assert_eq!(error_kind(call(staged.gateway, ECHO).await), ErrorKind::NoRoute);
}

#[tokio::test]
async fn quotas_count_by_the_user_that_a_stage_names() {
    let (staged, _backend) = Staged::in_front_of_echo("quotas: [{limit: 2, per: 1h, by: [user]}]").await;
    for (user, roles, allowed) in [("ann", "staff", 2), ("ann", "admin", 0), ("bob", "staff", 2)] {
        assert_eq!(staged.allows(user, roles).await, allowed, "{user} as {roles}");
    }
    assert_eq!(allowed_of(staged.gateway, 10, &[]).await, 2, "callers without a name share one count");
}

#[tokio::test]
async fn quotas_count_by_role() {
    let (staged, _backend) = Staged::in_front_of_echo("quotas: [{limit: 2, per: 1h, by: [role]}]").await;
    for (user, roles, allowed) in [("ann", "staff", 2), ("bob", "staff", 0), ("cy", "admin", 2)] {
        assert_eq!(staged.allows(user, roles).await, allowed, "{user} as {roles}");
    }
}

#[tokio::test]
async fn quotas_match_on_user_and_role() {
    let quotas =
        "quotas: [{limit: 2, per: 1h, when: {user: [ann]}}, {limit: 3, per: 1h, when: {role: [guest]}}]";
    let (staged, _backend) = Staged::in_front_of_echo(quotas).await;
    for (user, roles, allowed) in [("ann", "staff", 2), ("bob", "staff,guest", 3), ("cy", "staff", 10)] {
        assert_eq!(staged.allows(user, roles).await, allowed, "{user} as {roles}");
    }
}
