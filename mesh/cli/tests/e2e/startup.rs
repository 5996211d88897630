//! The first minute: starting, the settings file, and what every port offers.

use tonic_types::StatusExt;

use crate::support::*;

async fn check(yaml: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("mine.yaml"), yaml).unwrap();
    Process::spawn(weft_command(&["check", "mine.yaml"]).current_dir(&folder)).exit().await
}

#[tokio::test]
async fn the_banner_says_where_it_listens_and_what_to_try() {
    let mut weft = Weft::up("").await;
    weft.process.prints(&format!("grpcurl -plaintext {} list", weft.gateway)).await;
    let register = format!("weft register orders 127.0.0.1:50051 --expose --mesh {}", weft.mesh);
    assert_has(&weft.process.stdout(), &["Weft is up", "SQLite", &register]);
    assert_eq!(http_get(weft.admin, "/readyz", &[]).await.status(), 200);
    assert_has(&weft.process.stdout(), &[&format!("http://{}/", weft.admin)]);
    weft.process.logs("INFO started").await;
    assert_eq!(weft.process.log().lines().count(), 1, "a good start has nothing to complain of");
}

#[tokio::test]
async fn the_demo_answers_as_soon_as_the_banner_is_out() {
    let mut weft = Setup::new("").args(&["--demo"]).start().await;
    assert_eq!(call(weft.gateway, ECHO).await.unwrap().message, "hello");
    weft.process.prints(&format!("{} {ECHO_SERVICE}/Echo", weft.gateway)).await;
    reaches(weft.gateway, "v1").await;
    reaches(weft.gateway, "v2").await;

    let failing = EchoRequest { fail_with: Code::NotFound.into(), ..hello() };
    assert_eq!(echo_client(weft.gateway).echo(failing).await.unwrap_err().code(), Code::NotFound);
}

#[tokio::test]
async fn the_demo_answers_at_once_after_a_kill_too() {
    let mut weft = Setup::new("").args(&["--demo"]).start().await;
    weft.restart().await;
    assert_eq!(spread(weft.gateway, 20).await.values().sum::<usize>(), 20);
}

#[tokio::test]
async fn check_accepts_a_valid_file() {
    let yaml = "zone: ${ZONE_OF_NOWHERE:west}\ngateway:\n  routes: [{name: a, match: /a.A/**, to: a}]";
    assert_has(&check(yaml).await.success(), &["mine.yaml is valid"]);
}

#[tokio::test]
async fn an_unknown_key_is_named_with_its_line() {
    let yaml = "zone: west\ngateway:\n  wrokers: 2";
    assert_has(&check(yaml).await.failure(), &["mine.yaml:3:", "wrokers", "workers"]);
    assert_has(&Setup::new(yaml).refusal().await, &["weft.yaml:3:", "wrokers"]);
}

#[tokio::test]
async fn a_wrong_value_is_named_with_its_line_and_key() {
    for (yaml, parts) in [
        ("gateway:\n  workers: many", ["mine.yaml:2:", "gateway.workers"]),
        ("zone: a\nshutdown:\n  delay: 5", ["mine.yaml:3:", "shutdown.delay: expected a time with its unit"]),
        ("zone: ${ZONE_OF_NOWHERE}", ["mine.yaml:1:", "ZONE_OF_NOWHERE is not set"]),
        ("gateway:\n  routes: [{name: a, match: /a}]", ["gateway.routes[0]", "`to` or `addresses`"]),
    ] {
        assert_has(&check(yaml).await.failure(), &parts);
    }
}

#[tokio::test]
async fn a_settings_file_that_is_missing_is_named() {
    assert_has(
        &Setup::new("").args(&["--config", "absent.yaml"]).refusal().await,
        &["cannot read absent.yaml"],
    );
}

#[tokio::test]
async fn a_busy_port_is_named_with_its_setting() {
    let holder = std::net::TcpListener::bind(ANY_PORT).unwrap();
    let busy = holder.local_addr().unwrap();
    for port in ["gateway", "mesh", "admin"] {
        let refusal = Setup::new("").listen(port, busy).refusal().await;
        assert_has(&refusal, &[&format!("listen.{port}: {busy} is in use")]);
    }
}

#[tokio::test]
async fn a_data_folder_in_use_is_named() {
    let first = Weft::up("").await;
    let refusal = Setup::new(&format!("data: {:?}", first.data())).refusal().await;
    assert_has(&refusal, &[first.data().to_str().unwrap(), "in use by another weft"]);
}

#[tokio::test]
async fn off_loopback_the_control_ports_need_an_admin_token_to_start() {
    for port in ["mesh", "admin"] {
        let refusal = Setup::new("").listen(port, "0.0.0.0:0").refusal().await;
        assert_has(&refusal, &[&format!("listen.{port} is off loopback"), "no admin token"]);
    }

    let weft = Setup::new("").listen("mesh", "0.0.0.0:0").admin_token().start().await;
    let tokenless = call(weft.mesh, "/weft.discovery.v1.DiscoveryService/Resolve").await;
    assert_eq!(error_kind(tokenless), ErrorKind::Unauthenticated);
    assert!(weft.resolve("orders").await.is_empty());
}

#[tokio::test]
async fn off_loopback_routes_are_learned_only_with_a_default_auth() {
    let backend = Backend::start("a");
    let mut weft = Setup::new("").listen("gateway", "0.0.0.0:0").start().await;
    weft.join(exposed("echo", backend.address)).await;
    // A start waits for what can be learned, so this is no race.
    weft.restart().await;
    weft.process.logs("gateway.defaults.auth").await;
    assert_eq!(error_kind(call(weft.gateway, ECHO).await), ErrorKind::NoRoute);
    assert!(!Reflection::v1(weft.gateway).knows(ECHO_SERVICE).await);

    weft.rewrite("gateway: {defaults: {auth: none}}");
    weft.restart().await;
    reaches(weft.gateway, "a").await;
}

#[tokio::test]
async fn every_port_has_health_and_both_versions_of_reflection() {
    let weft = Weft::guarded().await;
    let (admin, gateway) = ("weft.admin.v1.AdminService", "weft.admin.v1.GatewayService");
    let monitor = "weft.admin.v1.MonitorService";
    for (port, services) in [
        (weft.gateway, &[][..]),
        (
            weft.mesh,
            &[
                admin,
                gateway,
                monitor,
                "weft.backup.v1.ConfigBackupService",
                "weft.backup.v1.DiscoveryBackupService",
                "weft.backup.v1.QueueBackupService",
                "weft.backup.v1.TokensBackupService",
                "weft.backup.v1.UsersBackupService",
                "weft.config.v1.ConfigService",
                "weft.discovery.v1.DiscoveryService",
                "weft.queue.v1.DelayQueueService",
                "weft.user.v1.LoginService",
                "weft.user.v1.UserAdminService",
            ],
        ),
        (weft.admin, &[admin, gateway, monitor]),
    ] {
        assert!(is_serving(port).await);
        for path in ["/healthz", "/readyz"] {
            assert_eq!(http_get(port, path, &[]).await.status(), 200);
        }
        for reflection in Reflection::both(port) {
            reflection.lists(services).await;
            assert!(reflection.link().await.get_service_by_name("grpc.health.v1.Health").is_some());
        }
    }
}

#[tokio::test]
async fn metrics_count_calls_instances_and_requests() {
    let (backend, weft) = (Backend::start("a"), Weft::up("").await);
    weft.expose("echo", &backend).await;
    backend.set(Mood::Fail(Code::NotFound));
    for _ in 0..3 {
        call(weft.gateway, ECHO).await.unwrap_err();
    }
    call(weft.gateway, "/chosen.ByCaller/Path").await.unwrap_err();

    for (series, value) in [
        (r#"weft_gateway_calls_total{route="demo.v1.EchoService",code="ok"}"#, 1.0),
        (r#"weft_gateway_calls_total{route="demo.v1.EchoService",code="not_found"}"#, 3.0),
        (r#"weft_discovery_instances{status="serving"}"#, 1.0),
        (r#"weft_mesh_requests_total{path="/weft.discovery.v1.DiscoveryService/Register",code="ok"}"#, 1.0),
    ] {
        assert_eq!(weft.metric(series).await, value, "{series}");
    }
    let metrics = weft.metrics().await;
    assert_has(
        &metrics,
        &["weft_gateway_call_duration_seconds_bucket", "# TYPE weft_gateway_calls_total counter"],
    );
    let open =
        http_get(weft.admin, "/metrics", &[("accept", "application/openmetrics-text;version=1.0.0,*/*")])
            .await;
    assert_has(open.body(), &["# TYPE weft_gateway_calls counter", "# EOF"]);
    assert!(!metrics.contains("ByCaller"), "callers must not add labels");
}

#[tokio::test]
async fn what_is_logged_about_a_call_has_its_request_id() {
    let closed = ClosedPort::at(ANY_PORT);
    let weft = Setup::new(&route_all_to(&[closed.address()])).env("WEFT_LOG", "weft=debug").start().await;
    RawCaller::connect(weft.gateway).await.call(ECHO, &[("x-request-id", "needle")], &hello()).await;
    weft.process.logs(r#"request_id="needle""#).await;
}

#[tokio::test]
async fn errors_carry_their_code_and_the_request_id() {
    let weft = Weft::up("gateway: {routes: [{name: idle, match: /idle.Idle/*, to: idle}]}").await;
    for (port, path, code, own_code) in [
        (weft.gateway, "/no.Such/Method", Code::Unimplemented, "C0111"),
        (weft.gateway, "/idle.Idle/Method", Code::Unavailable, "C0112"),
        (weft.mesh, "/weft.discovery.v1.DiscoveryService/Resolve", Code::InvalidArgument, "A0001"),
        (weft.admin, "/no.Such/Method", Code::Unimplemented, "C0111"),
    ] {
        let reply = RawCaller::connect(port).await.call(path, &[("x-request-id", "mine")], &()).await;
        assert!(reply.is_trailers_only && reply.http_status == 200, "{reply:?}");
        assert_eq!(reply.headers["content-type"], "application/grpc");
        assert_eq!(reply.status().code(), code, "{path}");
        assert_eq!(reply.status().get_details_error_info().unwrap().metadata["code"], own_code);
        assert_eq!(reply.status().get_details_request_info().unwrap().request_id, "mine");
    }
}

#[tokio::test]
async fn an_error_over_http_is_json_under_the_matching_status() {
    let weft = Weft::up("").await;
    for port in [weft.gateway, weft.mesh, weft.admin] {
        let page = http_get(port, "/nothing", &[("x-request-id", "mine")]).await;
        let error: serde_json::Value = serde_json::from_str(page.body()).unwrap();
        assert_eq!(page.status(), 404);
        assert_eq!((&error["code"], &error["requestId"]), (&"C0111".into(), &"mine".into()));
        assert!(error["message"].is_string());
    }
}

#[tokio::test]
async fn a_lone_gateway_follows_another_process_and_outlives_it() {
    let (first, second) = (Backend::start("a"), Backend::start("b"));
    let control = Setup::new("require_tokens: true").admin_token().args(&["--only", "discovery,admin"]);
    let mut control = control.start().await;
    let token = control.run(&["tokens", "create", "edge", "--kind", "gateway"]).await.success();
    let edge = Setup::new("").args(&["--only", "gateway", "--mesh", &control.mesh.to_string()]);
    let edge = edge.env("WEFT_TOKEN", token.trim()).start().await;
    assert_eq!((control.gateway.port(), edge.mesh.port(), edge.data().exists()), (0, 0, false));
    control.register(exposed("echo", first.address)).await;
    reaches(edge.gateway, "a").await;

    control.kill();
    edge.process.logs("going on with its last state").await;
    assert_eq!(spread(edge.gateway, 10).await["a"], 10);
    assert!(is_serving(edge.gateway).await);

    control.restart().await;
    control.register(exposed("echo", second.address)).await;
    reaches(edge.gateway, "b").await;
}

#[tokio::test]
async fn a_lone_gateway_is_not_ready_until_it_has_heard_from_the_mesh() {
    let mut control = Setup::new("").args(&["--only", "discovery"]).start().await;
    control.kill();
    let edge = Setup::new("").args(&["--only", "gateway", "--mesh", &control.mesh.to_string()]).start().await;
    assert_eq!(http_get(edge.gateway, "/readyz", &[]).await.status(), 503);
    assert_eq!(error_kind(call(edge.gateway, ECHO).await), ErrorKind::NotReady);

    control.restart().await;
    eventually("it is ready", async || is_serving(edge.gateway).await).await;
}
