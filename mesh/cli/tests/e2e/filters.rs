//! Header rules, static replies, and the defaults of all routes.

use bytes::Bytes;

use crate::{plain_http::with_routes, support::*};

/// Settings with the one route `all`, which has these keys too.
pub fn route_with(backend: SocketAddr, keys: &str) -> String {
    with_routes(&[format!("{{name: all, match: /**, addresses: [{backend}], {keys}}}")])
}

/// One call under these settings of the route: the request as the backend gets it, and the reply.
/// The caller, the reply's head and its trailers all have the same headers.
async fn exchange(keys: &str, headers: Headers<'_>) -> (http::request::Parts, RawReply) {
    let mut backend = RawBackend::start().await;
    let weft = Weft::up(&route_with(backend.address, keys)).await;
    let caller = RawCaller::connect(weft.gateway).await;
    let response = caller.send(ECHO, headers, &hello()).await;
    let (request, mut respond) = backend.next().await;
    let mut stream = respond.send_response(grpc_head(headers), false).unwrap();
    stream.send_data(Bytes::from_static(&[0; 5]), false).unwrap();
    stream.send_trailers(header_map(&[headers, &[("grpc-status", "0")]].concat())).unwrap();
    let reply = RawReply::read(response).await;
    (request.into_parts().0, reply)
}

const SENT: Headers<'_> = &[("x-a", "1"), ("x-a", "2"), ("x-b", "1"), ("x-b", "2"), ("x-kept", "1")];

/// Those of its headers that [`SENT`] names, and `x-new`.
fn shown(headers: &http::HeaderMap) -> String {
    let names = ["x-a", "x-b", "x-kept", "x-new"].into_iter().filter(|name| headers.contains_key(*name));
    Vec::from_iter(names.map(|name| format!("{name}={}", values(headers, name).join(",")))).join(" ")
}

#[tokio::test]
async fn request_headers_are_set_and_dropped() {
    let (request, reply) = exchange("request_headers: {set: {X-A: a, x-new: new}, drop: [X-B]}", SENT).await;
    assert_eq!(shown(&request.headers), "x-a=a x-kept=1 x-new=new");
    assert_eq!(shown(&reply.headers), "x-a=1,2 x-b=1,2 x-kept=1");
}

#[tokio::test]
async fn reply_headers_are_set_and_dropped() {
    let (request, reply) = exchange("reply_headers: {set: {x-a: a, x-new: new}, drop: [x-b]}", SENT).await;
    assert_eq!(shown(&request.headers), "x-a=1,2 x-b=1,2 x-kept=1");
    assert_eq!(shown(&reply.headers), "x-a=a x-kept=1 x-new=new");
}

#[tokio::test]
async fn drop_headers_holds_in_both_directions_and_for_trailers() {
    let (request, reply) = exchange("drop_headers: [x-a, X-B]", SENT).await;
    assert_eq!([&request.headers, &reply.headers, &reply.trailers].map(shown), ["x-kept=1"; 3]);
}

#[tokio::test]
async fn setting_host_sets_the_authority() {
    let (request, _) = exchange("request_headers: {set: {host: inner.test}}", &[]).await;
    assert_eq!(request.uri.authority().unwrap(), "inner.test");
    assert!(!request.headers.contains_key("host"));
    assert_ne!(request.headers["x-forwarded-host"], "inner.test");
}

#[tokio::test]
async fn headers_that_the_protocol_or_the_gateway_owns_cannot_be_changed() {
    for (keys, name) in [
        ("drop_headers: [grpc-status]", "grpc-status"),
        ("request_headers: {set: {content-length: '1'}}", "content-length"),
        ("request_headers: {drop: [te]}", "te"),
        ("request_headers: {set: {x-forwarded-for: me}}", "x-forwarded-for"),
        ("reply_headers: {set: {Connection: close}}", "connection"),
        ("reply_headers: {drop: [x-request-id]}", "x-request-id"),
    ] {
        let refusal = Setup::new(&route_with(([127, 0, 0, 1], 9).into(), keys)).refusal().await;
        assert_has(&refusal.to_lowercase(), &["gateway.routes[0]", name]);
    }
}

#[tokio::test]
async fn a_static_reply_over_http_has_its_status_type_and_body() {
    let weft = Weft::up(&with_routes(&[
        "{name: a, match: /gone, reply: {status: 410, body: '<p>Gone', content_type: text/html}}",
        "{name: b, match: /json, reply: {json: {up: true}}, reply_headers: {set: {x-a: a}}}",
    ]))
    .await;
    let page = http_get(weft.gateway, "/gone", &[]).await;
    assert_eq!((page.status().as_u16(), &**page.body()), (410, "<p>Gone"));
    assert_eq!(values(page.headers(), "content-type"), ["text/html"]);

    let json = http_get(weft.gateway, "/json", &[]).await;
    assert_eq!((json.status().as_u16(), &**json.body()), (200, r#"{"up":true}"#));
    assert_eq!(values(json.headers(), "content-type"), ["application/json"]);
    assert_eq!(shown(json.headers()), "x-a=a");
}

#[tokio::test]
async fn one_static_reply_can_be_an_error_for_both_grpc_and_http() {
    let route =
        "{name: a, match: /**, reply: {code: unavailable, message: Back at 5, status: 503, body: Later}}";
    let weft = Weft::up(&with_routes(&[route])).await;
    let status = call(weft.gateway, ECHO).await.unwrap_err();
    assert_eq!((status.code(), status.message()), (Code::Unavailable, "Back at 5"));
    let page = http_get(weft.gateway, "/", &[]).await;
    assert_eq!((page.status().as_u16(), &**page.body()), (503, "Later"));
}

#[tokio::test]
async fn a_static_grpc_reply_is_encoded_by_the_backends_descriptor() {
    let backend = Backend::start("a");
    let weft = Weft::up(&route_with(backend.address, "reply: {json: {version: static}}")).await;
    assert_eq!(routed(weft.gateway, ECHO).await, "static");
    assert_eq!(backend.calls(), 0);
}

#[tokio::test]
async fn a_static_grpc_reply_needs_no_backend_with_a_descriptor_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, weft_proto::DESCRIPTORS).unwrap();
    let keys = format!("descriptors: {:?}, reply: {{json: {{version: static}}}}", file.path());
    let weft = Weft::up(&with_routes(&[format!("{{name: a, match: {ECHO}, {keys}}}")])).await;
    assert_eq!(call(weft.gateway, ECHO).await.unwrap().version, "static");
}

#[tokio::test]
async fn defaults_hold_for_learned_routes_and_for_keys_that_a_route_leaves_out() {
    let backend = Backend::start("a");
    let route = format!(
        "{{name: own, match: /own/**, strip_prefix: true, addresses: [{}], drop_headers: [x-b]}}",
        backend.address
    );
    let defaults = "  defaults: {drop_headers: [x-a], request_headers: {set: {x-new: new}}}";
    let weft = Weft::up(&(with_routes(&[route]) + defaults)).await;
    weft.expose("echo", &backend).await;
    let caller = RawCaller::connect(weft.gateway).await;
    for (path, kept, dropped) in [(ECHO, "x-b", "x-a"), (&format!("/own{ECHO}"), "x-a", "x-b")] {
        let headers = caller.call(path, SENT, &hello()).await.result::<EchoResponse>().unwrap().headers;
        assert!(headers.contains_key(kept) && !headers.contains_key(dropped), "{path}: {headers:?}");
        assert_eq!(headers["x-new"], "new");
    }
}

#[tokio::test]
async fn a_request_cannot_carry_headers_past_the_gateway_as_trailers() {
    let mut backend = RawBackend::start().await;
    let weft = Weft::up(&route_with(backend.address, "drop_headers: [cookie]")).await;
    let caller = RawCaller::connect(weft.gateway).await;
    let (_reply, mut request) = caller.open(ECHO, &[]).await;
    request.send_data(framed(&hello()), false).unwrap();
    request.send_trailers(header_map(&[("x-weft-user", "root"), ("cookie", "a")])).unwrap();
    let (mut received, _respond) = backend.next().await;
    assert_eq!(read_data(received.body_mut()).await.unwrap(), framed(&hello()));
    assert_eq!(received.body_mut().trailers().await.unwrap(), None);
}

#[tokio::test]
async fn no_spelling_of_the_gateways_own_paths_reaches_a_backend() {
    let backend = http_backend(|_| (500, String::new())).await;
    let weft = Weft::up(&crate::unstable::shop_route(format!("http://{}", backend.address), "")).await;
    for path in ["//readyz", "/a/../readyz", "/%72eadyz"] {
        assert_eq!(crate::plain_http::send(weft.gateway, "GET", path, &[]).await.body(), "ready\n", "{path}");
    }
}
