//! Which written route takes a call, and what `weft routes` says about it.

use crate::{
    plain_http::{send, with_routes},
    support::*,
};

/// Each route answers with its own name.
const ROUTES: &[&str] = &[
    "{name: by-host, match: /a/**, host: ['*.example.com', shop.test], reply: {body: by-host}}",
    "{name: by-headers, match: /a/**, headers: {x-canary: 'true', x-app: ios-*}, reply: {body: by-headers}}",
    "{name: by-method, match: /a/**, methods: [PUT, DELETE], reply: {body: by-method}}",
    "{name: rest, match: /a/**, reply: {body: rest}}",
    "{name: all, match: /b/*, host: b.test, methods: [POST], headers: {x-b: b}, reply: {body: all}}",
];

async fn start() -> Weft {
    Weft::up(&with_routes(ROUTES)).await
}

#[tokio::test]
async fn a_host_matches_whatever_its_case_and_port() {
    let weft = start().await;
    for (host, route) in [
        ("api.example.com", "by-host"),
        ("API.Example.COM:8443", "by-host"),
        ("shop.test", "by-host"),
        ("example.com", "rest"),
        ("api.example.com.test", "rest"),
        ("my-shop.test", "rest"),
    ] {
        assert_eq!(http_get(weft.gateway, "/a", &[("host", host)]).await.body(), route, "{host}");
    }
}

#[tokio::test]
async fn a_grpc_call_is_matched_by_its_authority() {
    let backend = Backend::start("a");
    let route = format!("{{name: e, match: /**, host: echo.test, addresses: [{}]}}", backend.address);
    let weft = Weft::up(&with_routes(&[route])).await;
    let mut caller = RawCaller::connect(weft.gateway).await;
    assert_eq!(caller.call(ECHO, &[], &hello()).await.status().code(), Code::Unimplemented);
    caller.authority = "echo.test:443".into();
    assert_eq!(caller.call(ECHO, &[], &hello()).await.status().code(), Code::Ok);
}

#[tokio::test]
async fn every_listed_header_must_match() {
    let weft = start().await;
    for (headers, route) in [
        (&[("X-Canary", "true"), ("x-app", "ios-17")][..], "by-headers"),
        (&[("x-canary", "true"), ("x-app", "web")], "rest"),
        (&[("x-canary", "truer"), ("x-app", "ios-17")], "rest"),
        (&[("x-canary", "true")], "rest"),
    ] {
        assert_eq!(http_get(weft.gateway, "/a", headers).await.body(), route, "{headers:?}");
    }
}

#[tokio::test]
async fn any_listed_method_matches() {
    let weft = start().await;
    for (method, route) in [("PUT", "by-method"), ("DELETE", "by-method"), ("POST", "rest")] {
        assert_eq!(send(weft.gateway, method, "/a/1", &[]).await.body(), route, "{method}");
    }
}

#[tokio::test]
async fn a_route_takes_only_calls_that_meet_all_its_conditions() {
    let weft = start().await;
    for (method, path, host, header, status) in [
        ("POST", "/b/1", "b.test", "b", 200),
        ("GET", "/b/1", "b.test", "b", 404),
        ("POST", "/b/1/2", "b.test", "b", 404),
        ("POST", "/b/1", "c.test", "b", 404),
        ("POST", "/b/1", "b.test", "c", 404),
    ] {
        let reply = send(weft.gateway, method, path, &[("host", host), ("x-b", header)]).await;
        assert_eq!(reply.status(), status, "{method} {host}{path} {header}");
    }
}

#[tokio::test]
async fn failing_a_written_routes_conditions_does_not_lead_to_the_learned_route() {
    let backend = Backend::start("a");
    let route = format!("{{name: staff, match: {CHAT}, headers: {{x-staff: 'yes'}}, to: echo}}");
    let weft = Weft::up(&with_routes(&[route])).await;
    weft.expose("echo", &backend).await;
    assert_eq!(error_kind(call(weft.gateway, CHAT).await), ErrorKind::NoRoute);
    let caller = RawCaller::connect(weft.gateway).await;
    assert_eq!(caller.call(CHAT, &[("x-staff", "yes")], &hello()).await.status().code(), Code::Ok);
}

#[tokio::test]
async fn what_is_never_routed_gets_no_learned_route() {
    let offering = |package: &str| {
        let file = format!("package {package}; message M {{}} service Api {{ rpc Get(M) returns (M); }}");
        Script::offering(package, &[(&format!("{package}.proto"), &file)]).start()
    };
    let (tools, secrets, shop) = (offering("tools"), offering("secrets"), offering("shop"));
    let mut weft = Weft::up("").await;
    for (service, backend) in [("admin-tools", &tools), ("vault", &secrets), ("shop", &shop)] {
        weft.register(exposed(service, backend.address)).await;
    }
    Reflection::v1(weft.gateway).lists(&["secrets.Api", "shop.Api", "tools.Api"]).await;

    weft.rewrite("gateway: {never_route: ['admin-*', secrets.Api]}");
    Reflection::v1(weft.gateway).lists(&["shop.Api"]).await;
    for path in ["/tools.Api/Get", "/secrets.Api/Get"] {
        assert_eq!(error_kind(call(weft.gateway, path).await), ErrorKind::NoRoute, "{path}");
    }
    assert_eq!(routed(weft.gateway, "/shop.Api/Get").await, "shop");
}

#[tokio::test]
async fn a_written_route_to_what_is_never_routed_is_refused() {
    for target in
        ["to: admin-tools", "to: {shop: 9, admin-tools: 1}", "to: shop, fallback: {to: admin-tools}"]
    {
        let yaml =
            format!("gateway: {{never_route: ['admin-*'], routes: [{{name: a, match: /a, {target}}}]}}");
        assert_has(&Setup::new(&yaml).refusal().await, &["gateway.routes[0]", "admin-tools"]);
    }
}

#[tokio::test]
async fn weft_routes_lists_written_routes_and_then_learned_ones() {
    let backend = Backend::start("a");
    let weft = Weft::up(&with_routes(&["{name: web, match: /web/**, to: shop}"])).await;
    weft.expose("echo", &backend).await;
    let table = weft.run(&["routes"]).await.success();
    let [head, written, learned] = table.lines().collect::<Vec<_>>()[..] else { panic!("{table}") };
    assert_has(head, &["ROUTE", "MATCH", "TO"]);
    assert_has(written, &["web", "/web/**", "shop"]);
    assert_has(learned, &[ECHO_SERVICE, "echo"]);
}

#[tokio::test]
async fn weft_routes_says_which_route_a_call_would_take() {
    let weft = start().await;
    for (arguments, verdict) in [
        (&["/a/1", "--host", "api.example.com"][..], "Route: by-host"),
        (&["/a/1", "--header", "x-canary=true", "--header", "x-app=ios-17"], "Route: by-headers"),
        (&["/a/1", "--method", "PUT"], "Route: by-method"),
        (&["/b/../a/1"], "Route: rest"),
        (&["/c"], "No route"),
    ] {
        let answer = weft.run(&[&["routes"], arguments].concat()).await.stdout;
        assert_eq!(answer.lines().next(), Some(verdict), "{answer}");
    }
}

#[tokio::test]
async fn weft_routes_says_why_each_earlier_route_was_passed_over() {
    let answer = start().await.run(&["routes", "/a/1", "--method", "GET"]).await.success();
    for (route, cause) in [("by-host", "host"), ("by-headers", "headers"), ("by-method", "method")] {
        let why = answer.lines().find_map(|line| line.split_once(route));
        assert_has(why.unwrap_or_else(|| panic!("{route} is not in:\n{answer}")).1, &[cause]);
    }
}

#[tokio::test]
async fn only_an_admin_sees_the_routes() {
    let weft = Setup::new(&(with_routes(ROUTES) + "require_tokens: true")).admin_token().start().await;
    for arguments in [&["routes"][..], &["routes", "/a"]] {
        assert_has(&weft.run(arguments).await.success(), &["rest"]);
        let refusal = Process::spawn(weft.command(arguments).env_remove("WEFT_TOKEN")).exit().await;
        assert_has(&refusal.failure(), &["token"]);
    }
    let public = call(weft.gateway, "/weft.admin.v1.GatewayService/ListRoutes").await;
    assert_eq!(error_kind(public), ErrorKind::NoRoute);
}
