//! Who may call the mesh and admin ports.

use std::collections::BTreeSet;

use prost_reflect::DescriptorPool;
use tonic::{Request, client::Grpc};
use tonic_prost::ProstCodec;
use weft_proto::discovery::discovery_service_client::DiscoveryServiceClient;

use crate::{config::support::Caller, support::*, users::support::Person};

const KINDS: [&str; 4] = ["admin", "gateway", "reader", "service"];
const RESOLVE: &str = "/weft.discovery.v1.DiscoveryService/Resolve";

/// Every method, with the kinds of token that may call it. `user` is a login.
const ALLOWED: &[(&str, &[&str])] = &[
    ("/weft.admin.v1.AdminService/CreateToken", &["admin"]),
    ("/weft.admin.v1.AdminService/ListTokens", &["admin"]),
    ("/weft.admin.v1.AdminService/RevokeToken", &["admin"]),
    ("/weft.admin.v1.MonitorService/Report", &["admin", "gateway"]),
    ("/weft.admin.v1.MonitorService/ListNodes", &["admin"]),
    ("/weft.admin.v1.MonitorService/ListMeshRoutes", &["admin"]),
    ("/weft.admin.v1.MonitorService/ListTraffic", &["admin"]),
    ("/weft.admin.v1.MonitorService/GetTraffic", &["admin"]),
    ("/weft.admin.v1.MonitorService/ListGuards", &["admin"]),
    ("/weft.admin.v1.MonitorService/ListFailures", &["admin"]),
    ("/weft.admin.v1.MonitorService/ListEvents", &["admin"]),
    ("/weft.backup.v1.ConfigBackupService/Export", &["admin"]),
    ("/weft.backup.v1.ConfigBackupService/CheckImport", &["admin"]),
    ("/weft.backup.v1.ConfigBackupService/Import", &["admin"]),
    ("/weft.backup.v1.DiscoveryBackupService/Export", &["admin"]),
    ("/weft.backup.v1.DiscoveryBackupService/CheckImport", &["admin"]),
    ("/weft.backup.v1.DiscoveryBackupService/Import", &["admin"]),
    ("/weft.backup.v1.QueueBackupService/Export", &["admin"]),
    ("/weft.backup.v1.QueueBackupService/CheckImport", &["admin"]),
    ("/weft.backup.v1.QueueBackupService/Import", &["admin"]),
    ("/weft.backup.v1.TokensBackupService/Export", &["admin"]),
    ("/weft.backup.v1.TokensBackupService/CheckImport", &["admin"]),
    ("/weft.backup.v1.TokensBackupService/Import", &["admin"]),
    ("/weft.backup.v1.UsersBackupService/Export", &["admin"]),
    ("/weft.backup.v1.UsersBackupService/CheckImport", &["admin"]),
    ("/weft.backup.v1.UsersBackupService/Import", &["admin"]),
    ("/weft.admin.v1.AdminService/GetOwnToken", &KINDS),
    ("/weft.discovery.v1.DiscoveryService/Register", &["admin", "service"]),
    ("/weft.discovery.v1.DiscoveryService/Renew", &["admin", "service"]),
    ("/weft.discovery.v1.DiscoveryService/Deregister", &["admin", "service"]),
    ("/weft.discovery.v1.DiscoveryService/Resolve", &KINDS),
    ("/weft.discovery.v1.DiscoveryService/ListServices", &KINDS),
    ("/weft.discovery.v1.DiscoveryService/ListInstances", &KINDS),
    ("/weft.discovery.v1.DiscoveryService/Watch", &KINDS),
    ("/weft.admin.v1.GatewayService/ListRoutes", &["admin"]),
    ("/weft.admin.v1.GatewayService/ExplainRoute", &["admin"]),
    ("/weft.discovery.v1.DiscoveryService/ForceBreaker", &["admin"]),
    ("/weft.discovery.v1.DiscoveryService/ListForcedBreakers", &KINDS),
    ("/weft.discovery.v1.DiscoveryService/SetOutOfService", &["admin"]),
    ("/weft.discovery.v1.DiscoveryService/ClaimGrpcServices", &["admin", "gateway"]),
    ("/weft.config.v1.ConfigService/GetConfig", &["admin", "gateway", "service"]),
    ("/weft.config.v1.ConfigService/Watch", &["admin", "gateway", "service"]),
    ("/weft.config.v1.ConfigService/GetFile", &["admin", "gateway", "service"]),
    ("/weft.config.v1.ConfigService/Encrypt", &["admin", "service"]),
    ("/weft.config.v1.ConfigService/Decrypt", &["admin"]),
    ("/weft.config.v1.ConfigService/ListApplications", &["admin"]),
    ("/weft.config.v1.ConfigService/ListWatchers", &["admin"]),
    ("/weft.config.v1.ConfigService/GetStatus", &["admin"]),
    ("/weft.config.v1.ConfigService/Publish", &["admin"]),
    ("/weft.config.v1.ConfigService/DeleteDocument", &["admin"]),
    ("/weft.config.v1.ConfigService/Rollback", &["admin"]),
    ("/weft.config.v1.ConfigService/GetDocument", &["admin"]),
    ("/weft.config.v1.ConfigService/ListDocuments", &["admin"]),
    ("/weft.config.v1.ConfigService/ListVersions", &["admin"]),
    ("/weft.config.v1.ConfigService/Diff", &["admin"]),
    ("/weft.config.v1.ConfigService/ListCommits", &["admin"]),
    ("/weft.config.v1.ConfigService/PinCommit", &["admin"]),
    ("/weft.config.v1.ConfigService/Unpin", &["admin"]),
    ("/weft.queue.v1.DelayQueueService/Push", &["admin", "service"]),
    ("/weft.queue.v1.DelayQueueService/Pop", &["admin", "service"]),
    ("/weft.queue.v1.DelayQueueService/Consume", &["admin", "service"]),
    ("/weft.queue.v1.DelayQueueService/Finish", &["admin", "service"]),
    ("/weft.queue.v1.DelayQueueService/Fail", &["admin", "service"]),
    ("/weft.queue.v1.DelayQueueService/Extend", &["admin", "service"]),
    ("/weft.queue.v1.DelayQueueService/Get", &["admin", "service"]),
    ("/weft.queue.v1.DelayQueueService/Cancel", &["admin", "service"]),
    ("/weft.queue.v1.DelayQueueService/Reschedule", &["admin", "service"]),
    ("/weft.queue.v1.DelayQueueService/ListDead", &["admin", "service"]),
    ("/weft.queue.v1.DelayQueueService/RequeueDead", &["admin", "service"]),
    ("/weft.queue.v1.DelayQueueService/PurgeDead", &["admin", "service"]),
    ("/weft.queue.v1.DelayQueueService/Stats", &["admin", "service"]),
    ("/weft.queue.v1.DelayQueueService/Pause", &["admin", "service"]),
    ("/weft.queue.v1.DelayQueueService/Resume", &["admin", "service"]),
    ("/weft.user.v1.UserService/CheckUsername", &["admin", "gateway"]),
    ("/weft.user.v1.UserService/Register", &["admin", "gateway"]),
    ("/weft.user.v1.UserService/Login", &["admin", "gateway"]),
    ("/weft.user.v1.LoginService/VerifyLogin", &["admin", "gateway"]),
    ("/weft.user.v1.LoginService/WatchRevocations", &["admin", "gateway"]),
    ("/weft.user.v1.UserAdminService/CreateUser", &["admin"]),
    ("/weft.user.v1.UserAdminService/ListUsers", &["admin"]),
    ("/weft.user.v1.UserAdminService/SetRoles", &["admin"]),
    ("/weft.user.v1.UserAdminService/SetDisabled", &["admin"]),
    ("/weft.user.v1.UserAdminService/ResetPassword", &["admin"]),
    ("/weft.user.v1.UserAdminService/Reencrypt", &["admin"]),
    ("/weft.user.v1.UserService/GetUser", &["admin", "user"]),
    ("/weft.user.v1.UserService/UpdateUser", &["admin", "user"]),
    ("/weft.user.v1.UserService/DeleteUser", &["admin", "user"]),
    ("/weft.user.v1.UserService/CheckLogin", &["user"]),
    ("/weft.user.v1.UserService/ChangePassword", &["user"]),
    ("/weft.user.v1.UserService/Logout", &["user"]),
];

/// Every kind of path under `/config/`. The service's token is that of the application `service`.
const CONFIG_PATHS: &[(&str, &str, &[&str])] = &[
    ("GET", "service/default", READ_CONFIG),
    ("HEAD", "service/default", READ_CONFIG),
    ("GET", "service/default/main", READ_CONFIG),
    ("GET", "service-default.yml", READ_CONFIG),
    ("GET", "service-default.yaml", READ_CONFIG),
    ("GET", "service-default.json", READ_CONFIG),
    ("GET", "service-default.properties", READ_CONFIG),
    ("GET", "main/service-default.yml", READ_CONFIG),
    ("GET", "service/default/main/notes.txt", READ_CONFIG),
    ("GET", "service/default/notes.txt?useDefaultLabel", READ_CONFIG),
    ("GET", "weft-gateway/default", &["admin", "gateway"]),
    ("GET", "encrypt/status", &["admin", "gateway", "service"]),
    ("POST", "encrypt", &["admin"]),
    ("POST", "encrypt/service", &["admin", "service"]),
    ("POST", "encrypt/service/default", &["admin", "service"]),
    ("POST", "decrypt", &["admin"]),
    ("POST", "decrypt/service", &["admin"]),
    ("POST", "decrypt/service/default", &["admin"]),
    ("POST", "monitor", &KINDS),
];
const READ_CONFIG: &[&str] = &["admin", "service"];

async fn create_token(weft: &Weft, name: &str, kind: &str) -> String {
    weft.run(&["tokens", "create", name, "--kind", kind]).await.success().trim().to_owned()
}

async fn one_of_each_kind(weft: &Weft) -> Vec<(&'static str, String)> {
    futures_util::future::join_all(KINDS.map(async |kind| (kind, create_token(weft, kind, kind).await))).await
}

/// Sends an empty request, and gives the error if it never got to the method.
async fn turned_away(port: SocketAddr, path: &str, token: Option<&str>) -> Option<ErrorKind> {
    let mut grpc = Grpc::new(with_token(port, token));
    grpc.ready().await.unwrap();
    let reply =
        grpc.server_streaming(Request::new(()), path.parse().unwrap(), ProstCodec::<(), ()>::default());
    let kind = error_kind(Err::<(), _>(reply.await.err()?));
    matches!(kind, ErrorKind::Unauthenticated | ErrorKind::Forbidden | ErrorKind::NoRoute).then_some(kind)
}

#[tokio::test]
async fn every_method_admits_exactly_the_kinds_of_token_in_the_table() {
    let pool = DescriptorPool::decode(weft_proto::DESCRIPTORS).unwrap();
    let mut methods = BTreeSet::new();
    for service in pool.services().filter(|service| service.full_name().starts_with("weft.")) {
        methods.extend(service.methods().map(|method| format!("/{}/{}", service.full_name(), method.name())));
    }
    assert_eq!(
        methods,
        ALLOWED.iter().map(|(path, _)| path.to_string()).collect(),
        "the table is out of date"
    );

    let weft = Weft::guarded().await;
    let (tokens, alice) = (one_of_each_kind(&weft).await, Person::at(weft.gateway).join("alice").await);
    for (path, allowed) in ALLOWED {
        let (on_admin_port, is_for_users) =
            (path.starts_with("/weft.admin."), path.starts_with("/weft.user.v1.UserService/"));
        let needs_login = allowed.contains(&"user");
        for (port, is_served) in [(weft.mesh, true), (weft.admin, on_admin_port), (weft.gateway, false)] {
            // Through the gateway only a login counts, and an admin is a stranger like any other.
            let expect = |refusal, is_login: bool| match port == weft.gateway && is_for_users {
                true => (needs_login && !is_login).then_some(ErrorKind::Unauthenticated),
                false if is_served => refusal,
                false => Some(ErrorKind::NoRoute),
            };
            for token in [None, Some("not-a-token"), Some("weftu_not-a-login")] {
                let expected = expect(Some(ErrorKind::Unauthenticated), false);
                assert_eq!(turned_away(port, path, token).await, expected, "{path} with {token:?}");
            }
            for (kind, token) in &tokens {
                let refusal = match *kind {
                    _ if allowed.contains(kind) => None,
                    // They pass the door, to speak for a user, but bring no login.
                    "admin" | "gateway" if needs_login => Some(ErrorKind::Unauthenticated),
                    _ => Some(ErrorKind::Forbidden),
                };
                assert_eq!(
                    turned_away(port, path, Some(token)).await,
                    expect(refusal, false),
                    "{path} as {kind}"
                );
            }
            let user = if path.ends_with("/Logout") { alice.log_in("alice").await } else { alice.clone() };
            let expected = expect((!needs_login).then_some(ErrorKind::Unauthenticated), true);
            assert_eq!(turned_away(port, path, Some(user.token())).await, expected, "{path} as a user");
        }
    }
}

#[tokio::test]
async fn every_http_path_admits_exactly_the_kinds_of_token_in_the_table() {
    let weft = Weft::guarded().await;
    let alice = Person::at(weft.gateway).join("alice").await;
    let known = one_of_each_kind(&weft).await.into_iter().map(|(kind, token)| (Some(kind), Some(token)));
    let strangers =
        [None, Some("not-a-token"), Some(alice.token())].map(|token| (None, token.map(String::from)));
    for (kind, token) in known.chain(strangers) {
        let bearer = token.as_ref().map(|token| format!("Bearer {token}"));
        let headers = Vec::from_iter(bearer.as_deref().map(|bearer| ("authorization", bearer)));
        let refusal =
            |allowed: &[&str]| kind.map_or(Some(401), |kind| (!allowed.contains(&kind)).then_some(403));
        for port in [weft.mesh, weft.admin, weft.gateway] {
            for (method, path, allowed) in CONFIG_PATHS {
                let as_basic = Caller { mesh: port, token: token.clone() }.send(method, path, &[], "x").await;
                let as_bearer = Caller { mesh: port, token: None }.send(method, path, &headers, "x").await;
                for (status, body) in [as_basic, as_bearer] {
                    let place = format!("{method} {path} at {port} as {kind:?}: {body}");
                    match port == weft.mesh {
                        true => assert_eq!(
                            matches!(status, 401 | 403).then_some(status),
                            refusal(allowed),
                            "{place}"
                        ),
                        false => assert_eq!(status, 404, "{place}"),
                    }
                }
            }
            let metrics = if port == weft.admin { refusal(&["admin", "reader"]).unwrap_or(200) } else { 404 };
            let (page, api) =
                if port == weft.admin { (200, refusal(&["admin"]).unwrap_or(405)) } else { (404, 404) };
            let console = [("/", page), ("/api/weft.queue.v1.DelayQueueService/Stats", api)];
            for (path, status) in
                [("/metrics", metrics), ("/healthz", 200), ("/readyz", 200)].into_iter().chain(console)
            {
                assert_eq!(
                    http_get(port, path, &headers).await.status(),
                    status,
                    "{path} at {port} as {kind:?}"
                );
            }
        }
    }
}

#[tokio::test]
async fn metrics_need_an_admin_or_a_reader_and_probes_need_nobody() {
    let weft = Weft::guarded().await;
    let get = async |port, path, token: &str| {
        http_get(port, path, &[("authorization", &format!("Bearer {token}"))]).await.status()
    };
    assert_eq!(http_get(weft.admin, "/metrics", &[]).await.status(), 401);
    assert_eq!(get(weft.admin, "/metrics", "not-a-token").await, 401);
    for (kind, token) in one_of_each_kind(&weft).await {
        let expected = if matches!(kind, "admin" | "reader") { 200 } else { 403 };
        assert_eq!(get(weft.admin, "/metrics", &token).await, expected, "{kind}");
    }
    assert_eq!(get(weft.gateway, "/metrics", ADMIN_TOKEN).await, 404);
    for path in ["/metrics/", "//metrics", "/healthz/../metrics", "/%6detrics"] {
        assert_eq!(http_get(weft.admin, path, &[]).await.status(), 404, "{path}");
    }
    for path in ["/healthz", "/readyz"] {
        assert_eq!(http_get(weft.admin, path, &[("host", "pod.example")]).await.status(), 200);
    }
}

#[tokio::test]
async fn a_service_token_speaks_only_for_its_service() {
    let weft = Weft::guarded().await;
    let token = create_token(&weft, "orders", "service").await;
    let mut orders = DiscoveryServiceClient::new(with_token(weft.mesh, Some(&token)));
    let request = |service| RegisterRequest { instance: Some(unchecked(service, "1")), ..Default::default() };
    let payments = weft.register(unchecked("payments", "1")).await;

    orders.register(request("Orders")).await.unwrap();
    assert_eq!(error_kind(orders.register(request("payments")).await), ErrorKind::Forbidden);
    assert_eq!(error_kind(orders.renew(payments.renewal()).await), ErrorKind::Forbidden);
    assert_eq!(error_kind(orders.deregister(payments.ending()).await), ErrorKind::Forbidden);
    let resolved = orders.resolve(ResolveRequest { service: "payments".into() }).await.unwrap();
    assert_eq!(resolved.into_inner().instances, [payments.instance]);
}

#[tokio::test]
async fn tokens_are_made_listed_and_revoked_by_command_and_survive_a_restart() {
    let mut weft = Weft::guarded().await;
    let (kept, revoked) =
        (create_token(&weft, "kept", "reader").await, create_token(&weft, "gone", "reader").await);
    assert_has(&weft.run(&["tokens", "create", "KEPT"]).await.failure(), &["A0003"]);
    assert_has(
        &weft.run(&["tokens", "list"]).await.success(),
        &["kept", "gone", "reader", "in the settings"],
    );

    weft.run(&["tokens", "revoke", "gone"]).await.success();
    assert_eq!(turned_away(weft.mesh, RESOLVE, Some(&revoked)).await, Some(ErrorKind::Unauthenticated));
    assert_has(&weft.run(&["tokens", "revoke", "gone"]).await.failure(), &["no token named gone"]);
    assert_has(&weft.run(&["tokens", "revoke", "root"]).await.failure(), &["declared in the settings"]);

    weft.restart().await;
    assert_eq!(turned_away(weft.mesh, RESOLVE, Some(&kept)).await, None);
    assert_eq!(turned_away(weft.mesh, RESOLVE, Some(&revoked)).await, Some(ErrorKind::Unauthenticated));
    assert!(!weft.run(&["tokens", "list"]).await.success().contains("gone"));
}

#[tokio::test]
async fn an_admin_token_made_on_loopback_lets_a_guarded_mesh_start() {
    assert_has(&Setup::new("require_tokens: true").refusal().await, &["no admin token"]);

    let mut weft = Weft::up("").await;
    let token = create_token(&weft, "boss", "admin").await;
    weft.rewrite("require_tokens: true");
    weft.restart().await;
    assert_has(&weft.run(&["tokens", "list"]).await.failure(), &["WEFT_TOKEN"]);
    let listed = Process::spawn(weft.command(&["tokens", "list"]).env("WEFT_TOKEN", token)).exit().await;
    assert_has(&listed.success(), &["boss"]);
}

#[tokio::test]
async fn revoking_a_token_ends_its_watch() {
    let weft = Weft::guarded().await;
    let token = create_token(&weft, "spy", "reader").await;
    let mut discovery = DiscoveryServiceClient::new(with_token(weft.mesh, Some(&token)));
    let mut watch = discovery.watch(WatchRequest::default()).await.unwrap().into_inner();

    weft.run(&["tokens", "revoke", "spy"]).await.success();
    weft.register(unchecked("news", "1")).await;
    let ending = soon(async {
        loop {
            match watch.message().await {
                Ok(Some(message)) => assert_eq!(message.changes, []),
                ending => return ending,
            }
        }
    });
    assert_eq!(error_kind(ending.await), ErrorKind::Unauthenticated);
}

#[tokio::test]
async fn secrets_reach_no_file_log_metric_or_list() {
    let weft = Setup::new("require_tokens: true").admin_token().env("WEFT_LOG", "debug").start().await;
    let token = create_token(&weft, "findable", "reader").await;
    assert_eq!(turned_away(weft.mesh, RESOLVE, Some(&token)).await, None);
    assert!(turned_away(weft.mesh, RESOLVE, Some(&format!("{token}-mistyped"))).await.is_some());

    let files =
        std::fs::read_dir(weft.data()).unwrap().map(|file| std::fs::read(file.unwrap().path()).unwrap());
    let stored = String::from_utf8_lossy(&files.collect::<Vec<_>>().concat()).into_owned();
    let listed = weft.run(&["tokens", "list"]).await.success();
    for (place, text) in [("data", stored), ("log", weft.process.log()), ("list", listed)] {
        assert!(text.contains("findable"), "the {place} should name the token");
        assert!(!text.contains(&token) && !text.contains(ADMIN_TOKEN), "a secret is in the {place}");
    }
    assert!(!weft.metrics().await.contains(&token));
}

#[tokio::test]
async fn without_tokens_only_local_programs_are_served() {
    let weft = Weft::up("").await;
    let request = ResolveRequest { service: "orders".into() };
    let mut caller = RawCaller::connect(weft.mesh).await;
    for header in [
        ("origin", "https://elsewhere.example"),
        ("origin", "null"),
        ("sec-fetch-site", "cross-site"),
        ("x-forwarded-for", "192.0.2.1"),
        ("forwarded", "for=192.0.2.1"),
    ] {
        assert_eq!(http_get(weft.admin, "/metrics", &[header]).await.status(), 403, "{header:?}");
        let reply = caller.call(RESOLVE, &[header], &request).await;
        assert_eq!(error_kind(reply.result::<()>()), ErrorKind::Forbidden, "{header:?}");
    }
    for (host, is_local) in
        [("localhost:1", true), ("elsewhere.example", false), ("127.0.0.1.example", false)]
    {
        let page = http_get(weft.admin, "/metrics", &[("host", host)]).await;
        assert_eq!(page.status(), if is_local { 200 } else { 403 }, "{host}");
        caller.authority = host.to_owned();
        let code = caller.call(RESOLVE, &[], &request).await.status().code();
        assert_eq!(code, if is_local { Code::Ok } else { Code::PermissionDenied }, "{host}");
    }
    let own_page = format!("http://{}", weft.admin);
    assert_eq!(http_get(weft.admin, "/metrics", &[("origin", &own_page)]).await.status(), 200);
}

#[tokio::test]
async fn a_gateway_is_no_way_into_a_mesh_without_tokens() {
    let control = Weft::up("").await;
    let edge = Weft::up(&route_all_to(&[control.mesh])).await;
    assert_eq!(error_kind(call(edge.gateway, RESOLVE).await), ErrorKind::Forbidden);
}
