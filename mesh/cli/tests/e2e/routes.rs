//! Which calls the gateway lets in, and where they go.

use crate::support::*;

const ORDERS: &str =
    "package shop; message M {} service Orders { rpc Get(M) returns (M); rpc Drop(M) returns (M); }";
const REFUNDS: &str = "package money; message M {} service Refunds { rpc Make(M) returns (M); }";

fn shop(version: &str) -> Script {
    Script::offering(version, &[("orders.proto", ORDERS)])
}

fn shop_with_refunds(version: &str) -> Script {
    Script::offering(version, &[("orders.proto", ORDERS), ("refunds.proto", REFUNDS)])
}

async fn assert_four_kinds_of_call(gateway: SocketAddr) {
    let mut echo = echo_client(gateway);
    // Larger than any window or frame on the way.
    let large: String = (0..200_000).map(|number| format!("{number} ")).collect();
    let reply = echo.echo(EchoRequest { message: large.clone(), ..hello() }).await.unwrap();
    assert!(reply.into_inner().message == large);

    let request = RepeatRequest { count: 500, ..RepeatRequest::default() };
    let mut replies = echo.repeat(request).await.unwrap().into_inner();
    for number in 1..=500 {
        assert_eq!(soon(replies.message()).await.unwrap().unwrap().number, number);
    }
    assert_eq!(soon(replies.message()).await.unwrap(), None);

    for messages in [0, 500] {
        let requests = vec![CollectRequest { message: "x".repeat(1000) }; messages as usize];
        let total = echo.collect(tokio_stream::iter(requests)).await.unwrap().into_inner();
        assert_eq!(total, CollectResponse { messages, bytes: messages * 1000 });
    }

    let mut chat = Chat::open(&mut echo).await;
    for _ in 0..50 {
        chat.assert_alive().await;
    }
    chat.finish().await;
}

#[tokio::test]
async fn a_learned_route_takes_all_four_kinds_of_call() {
    let (backend, weft) = (Backend::start("a"), Weft::up("").await);
    weft.expose("echo", &backend).await;
    assert_four_kinds_of_call(weft.gateway).await;
}

#[tokio::test]
async fn a_written_route_takes_all_four_kinds_of_call_to_a_service_without_reflection() {
    let backend = Script { has_v1_reflection: false, ..Script::new("a") }.start();
    let weft = Weft::up("gateway: {routes: [{name: e, match: /demo.v1.EchoService/**, to: Echo}]}").await;
    weft.register(instance("echo", backend.address)).await;
    reaches(weft.gateway, "a").await;
    assert_four_kinds_of_call(weft.gateway).await;
}

#[tokio::test]
async fn a_route_to_fixed_addresses_takes_all_four_kinds_of_call() {
    let (a, b) = (Backend::start("a"), Backend::start("b"));
    let weft = Weft::up(&route_all_to(&[a.address, b.address])).await;
    assert_four_kinds_of_call(weft.gateway).await;
    assert_eq!(spread(weft.gateway, 50).await.len(), 2);
}

#[tokio::test]
async fn a_written_route_can_lead_to_a_plain_http_port() {
    let (grpc, web) = (Backend::start("a"), http_backend(|request| (201, request.uri().to_string())).await);
    let weft = Weft::up("gateway: {routes: [{name: web, match: /api/**, to: shop, port: web}]}").await;
    let port = format!("--extra-port=web={}/http", web.address.port());
    let _held = weft.spawn(&["register", "shop", &grpc.address.to_string(), &port]);
    eventually("it is routed", async || http_get(weft.gateway, "/api", &[]).await.status() == 201).await;

    assert_eq!(http_get(weft.gateway, "/api//a/../b?c=%2F", &[]).await.body(), "/api/b?c=%2F");
    assert_eq!(http_get(weft.gateway, "/api/../private", &[]).await.status(), 404);
}

#[tokio::test]
async fn a_call_that_is_not_grpc_does_not_reach_a_grpc_backend() {
    let backend = Backend::start("a");
    let weft = Weft::up(&route_all_to(&[backend.address])).await;
    let reply =
        RawCaller::connect(weft.gateway).await.call(ECHO, &[("content-type", "text/plain")], &hello()).await;
    assert_eq!((reply.http_status.as_u16(), backend.calls()), (415, 0));
}

#[tokio::test]
async fn a_service_whose_last_instance_has_left_is_unavailable() {
    let (backend, weft) = (Backend::start("a"), Weft::up("").await);
    let lease = weft.expose("echo", &backend).await;
    weft.deregister(&lease).await;
    eventually("calls fail", async || call(weft.gateway, ECHO).await.is_err()).await;
    assert_eq!(error_kind(call(weft.gateway, ECHO).await), ErrorKind::NoInstance);
    Reflection::v1(weft.gateway).lists(&[]).await;
}

#[tokio::test]
async fn routes_follow_a_redeploy_on_the_same_address() {
    let (old, weft) = (shop("old").start(), Weft::up("").await);
    let address = old.address;
    weft.register(exposed("shop", address)).await;
    assert_eq!(routed(weft.gateway, "/shop.Orders/Get").await, "old");
    assert_eq!(error_kind(call(weft.gateway, "/money.Refunds/Make").await), ErrorKind::NoRoute);

    let new = Script { address, ..shop_with_refunds("new") };
    old.stop().await;
    let _new = new.start();
    assert_eq!(routed(weft.gateway, "/money.Refunds/Make").await, "new");
    Reflection::v1(weft.gateway).lists(&["money.Refunds", "shop.Orders"]).await;
}

#[tokio::test]
async fn during_a_rollout_a_new_service_goes_only_to_the_instances_that_have_it() {
    let (old, new, weft) = (shop("old").start(), shop_with_refunds("new").start(), Weft::up("").await);
    weft.join(exposed("shop", old.address)).await;
    let lease = weft.join(exposed("shop", new.address)).await;
    routed(weft.gateway, "/money.Refunds/Make").await;
    for _ in 0..20 {
        assert_eq!(call(weft.gateway, "/money.Refunds/Make").await.unwrap().version, "new");
    }

    weft.deregister(&lease).await;
    Reflection::v1(weft.gateway).lists(&["shop.Orders"]).await;
    assert_eq!(error_kind(call(weft.gateway, "/money.Refunds/Make").await), ErrorKind::NoRoute);
}

#[tokio::test]
async fn a_grpc_name_cannot_be_taken_from_its_holder() {
    let (holder, rival) = (shop("holder").start(), shop_with_refunds("rival").start());
    let mut weft = Weft::guarded().await;
    let lease = weft.register(exposed("shop", holder.address)).await;
    routed(weft.gateway, "/shop.Orders/Get").await;
    weft.register(exposed("a-rival", rival.address)).await;
    assert_eq!(routed(weft.gateway, "/money.Refunds/Make").await, "rival");
    weft.process.logs("shop holds shop.Orders").await;
    for _ in 0..10 {
        assert_eq!(call(weft.gateway, "/shop.Orders/Get").await.unwrap().version, "holder");
    }

    // Not even while the holder is away and the mesh restarts.
    weft.deregister(&lease).await;
    weft.restart().await;
    weft.process.logs("shop holds shop.Orders").await;
    assert_eq!(error_kind(call(weft.gateway, "/shop.Orders/Get").await), ErrorKind::NoInstance);

    weft.run(&["services", "release", "shop"]).await.success();
    assert_eq!(routed(weft.gateway, "/shop.Orders/Get").await, "rival");
}

#[tokio::test]
async fn what_is_not_exposed_stays_hidden() {
    let plumbing = |package, service| {
        format!("package {package}; message M {{}} service {service} {{ rpc Get(M) returns (M); }}")
    };
    let (channelz, impostor) =
        (plumbing("grpc.channelz.v1", "Channelz"), plumbing("weft.user.v1", "UserService"));
    let files = [("orders.proto", ORDERS), ("channelz.proto", &channelz), ("user.proto", &impostor)];
    let (public, private) = (Script::offering("public", &files).start(), Backend::start("private"));
    public.health.set_service_status("shop.Orders", tonic_health::ServingStatus::Serving).await;
    let weft = Weft::up("").await;
    weft.join(instance("echo", private.address)).await;
    weft.join(instance("shop", private.address)).await;
    weft.register(exposed("shop", public.address)).await;
    routed(weft.gateway, "/shop.Orders/Get").await;

    let reflection = Reflection::v1(weft.gateway);
    reflection.lists(&["shop.Orders"]).await;
    for path in [ECHO, "/grpc.channelz.v1.Channelz/Get", "/weft.user.v1.UserService/Get"] {
        assert_eq!(error_kind(call(weft.gateway, path).await), ErrorKind::NoRoute, "{path}");
    }
    for symbol in [ECHO_SERVICE, "grpc.channelz.v1.Channelz", "weft.user.v1.M"] {
        assert!(!reflection.knows(symbol).await, "{symbol}");
    }
    // The user service that it shows is Weft's own, with nothing of the impostor's.
    let users = reflection.link().await.get_service_by_name("weft.user.v1.UserService").unwrap();
    let has = |name| users.methods().any(|method| method.name() == name);
    assert_eq!((has("Login"), has("Get")), (true, false));
    let question = tonic_health::pb::HealthCheckRequest { service: "shop.Orders".into() };
    let answer =
        RawCaller::connect(weft.gateway).await.call("/grpc.health.v1.Health/Check", &[], &question).await;
    assert_eq!(answer.status().code(), Code::NotFound, "the gateway's own health service answers");
    assert_eq!(private.calls(), 0);
}

#[tokio::test]
async fn a_method_that_a_written_route_covers_has_no_learned_way_in() {
    let (open, guard) = (shop("open").start(), shop("guard").start());
    let route = format!("{{name: drop, match: /shop.Orders/Drop, addresses: [{}]}}", guard.address);
    let weft = Weft::up(&format!("gateway: {{routes: [{route}]}}")).await;
    weft.register(exposed("shop", open.address)).await;
    assert_eq!(routed(weft.gateway, "/shop.Orders/Get").await, "open");
    assert_eq!(routed(weft.gateway, "/shop.Orders/Drop").await, "guard");

    let (caller, before) = (RawCaller::connect(weft.gateway).await, open.calls());
    for path in [
        "/shop.Orders/Drop/",
        "/shop.Orders/Drop?x",
        "/shop.Orders/Drop;x",
        "/shop.Orders/Drop%20",
        "/shop.Orders/Drop%00",
        "/shop.Orders/drop",
        "/shop.Orders/%44rop",
        "/shop.Orders/%2544rop",
        "/shop.Orders//Drop",
        "//shop.Orders/Drop",
        "/shop.Orders/./Drop",
        "/shop.Orders/Get/../Drop",
        "/shop.Orders/Get/%2e%2e/Drop",
        "/shop.Orders/Get%2F..%2FDrop",
        "/shop.Orders/Get/..;/Drop",
        "/shop%2EOrders/Drop",
        "/SHOP.ORDERS/Drop",
    ] {
        let reply = caller.call(path, &[], &hello()).await;
        assert_eq!(open.calls(), before, "{path} got in: {reply:?}");
    }
}

#[tokio::test]
async fn the_first_written_route_that_matches_takes_the_call() {
    let (first, second) = (shop("first").start(), shop("second").start());
    let routes = format!(
        "{{name: a, match: /*/G*, addresses: [{}]}}, {{name: b, match: /shop.Orders/*, addresses: [{}]}}",
        first.address, second.address
    );
    let weft = Weft::up(&format!("gateway: {{routes: [{routes}]}}")).await;
    assert_eq!(call(weft.gateway, "/shop.Orders/Get").await.unwrap().version, "first");
    assert_eq!(call(weft.gateway, "/shop.Orders/Drop").await.unwrap().version, "second");
}
