//! Quotas that one gateway counts by itself, denied origins, and the pace of a stream.

use futures_util::{StreamExt, future::join_all, stream};
use tonic_types::StatusExt;

use crate::{
    filters::route_with,
    plain_http::{send, with_routes},
    support::*,
};

async fn grpc(keys: &str) -> (Weft, Backend) {
    let backend = Backend::start("a");
    (Weft::up(&route_with(backend.address, keys)).await, backend)
}

/// A plain HTTP route with quotas. The test is a trusted proxy, so it can speak for any origin.
struct Site {
    weft: Weft,
    _backend: TcpServer,
}

impl Site {
    async fn with(quotas: &str) -> Self {
        let backend = http_backend(|_| (200, String::new())).await;
        let route =
            format!("{{name: web, match: /**, addresses: ['http://{}'], quotas: {quotas}}}", backend.address);
        let weft = Weft::up(&(with_routes(&[route]) + "  trusted_proxies: [127.0.0.1]")).await;
        Self { weft, _backend: backend }
    }

    /// How many of ten such requests get through. `request` is a method and a path.
    async fn allows(&self, request: &str, headers: Headers<'_>) -> usize {
        let ((method, path), mut allowed) = (request.split_once(' ').unwrap(), 0);
        for _ in 0..10 {
            match send(self.weft.gateway, method, path, headers).await.status().as_u16() {
                200 => allowed += 1,
                status => assert_eq!(status, 429),
            }
        }
        allowed
    }

    async fn allows_from(&self, origin: &str) -> usize {
        self.allows("GET /", &[("x-forwarded-for", origin)]).await
    }
}

#[track_caller]
fn number(headers: &http::HeaderMap, name: &str) -> f64 {
    let [value] = values(headers, name)[..] else { panic!("not one {name} in {headers:?}") };
    value.parse().unwrap()
}

fn limit_and_remaining(headers: &http::HeaderMap) -> [f64; 2] {
    ["x-ratelimit-limit", "x-ratelimit-remaining"].map(|name| number(headers, name))
}

/// Makes the calls on eight connections at once, and counts those that no quota refuses.
pub async fn allowed_of(gateway: SocketAddr, calls: usize, headers: Headers<'_>) -> usize {
    let callers = (0..8).map(async |first| {
        let (caller, mut allowed) = (RawCaller::connect(gateway).await, 0);
        for _ in (first..calls).step_by(8) {
            match caller.call(ECHO, headers, &hello()).await.result::<EchoResponse>() {
                Ok(_) => allowed += 1,
                refusal => assert_eq!(error_kind(refusal), ErrorKind::OverQuota),
            }
        }
        allowed
    });
    join_all(callers).await.into_iter().sum()
}

#[tokio::test]
async fn replies_count_down_and_a_grpc_refusal_says_when_to_retry() {
    let (weft, backend) = grpc("quotas: [{limit: 3, per: 60s}]").await;
    let caller = RawCaller::connect(weft.gateway).await;
    for remaining in [2.0, 1.0, 0.0] {
        let reply = caller.call(ECHO, &[], &hello()).await;
        assert_eq!(
            (reply.status().code(), limit_and_remaining(&reply.headers)),
            (Code::Ok, [3.0, remaining])
        );
        assert!((40.0..=60.0).contains(&number(&reply.headers, "x-ratelimit-reset")));
    }
    let refusal = caller.call(ECHO, &[], &hello()).await;
    assert_eq!(error_kind(refusal.result::<EchoResponse>()), ErrorKind::OverQuota);
    assert_eq!(refusal.status().code(), Code::ResourceExhausted);
    assert_eq!(limit_and_remaining(&refusal.headers), [3.0, 0.0]);
    let wait = refusal.status().get_details_retry_info().unwrap().retry_delay.unwrap();
    assert!((secs(40)..=secs(60)).contains(&wait), "{wait:?}");
    assert_eq!(backend.calls(), 3);
    assert_eq!(weft.metric(r#"weft_gateway_errors_total{route="all",code="B0210"}"#).await, 1.0);
}

#[tokio::test]
async fn an_http_caller_that_waits_as_long_as_it_is_told_gets_a_new_window() {
    let site = Site::with("[{limit: 1, per: 2s}]").await;
    assert_eq!(http_get(site.weft.gateway, "/", &[]).await.status(), 200);
    let refusal = http_get(site.weft.gateway, "/", &[]).await;
    assert_eq!((refusal.status().as_u16(), limit_and_remaining(refusal.headers())), (429, [1.0, 0.0]));
    let wait = number(refusal.headers(), "retry-after");
    assert!((1.0..=2.0).contains(&wait), "{wait}");
    sleep(Duration::from_secs_f64(wait)).await;
    assert_eq!(http_get(site.weft.gateway, "/", &[]).await.status(), 200);
}

#[tokio::test]
async fn a_limit_is_exact_across_workers() {
    let (weft, backend) = grpc("quotas: [{limit: 100, per: 1h}]").await;
    assert_eq!((allowed_of(weft.gateway, 300, &[]).await, backend.calls()), (100, 100));
}

#[tokio::test]
async fn busy_sums_the_time_of_calls() {
    let (weft, _backend) = grpc("quotas: [{busy: 2s, per: 1h}]").await;
    let caller = RawCaller::connect(weft.gateway).await;
    let first = caller.call(ECHO, &[], &hello()).await;
    assert_eq!(
        ["x-ratelimit-busy", "x-ratelimit-busy-remaining"].map(|name| number(&first.headers, name)),
        [2.0; 2]
    );
    for reply in join_all([(); 4].map(async |()| caller.call(ECHO, &[], &slow(ms(600))).await)).await {
        assert_eq!(reply.status().code(), Code::Ok);
    }
    let refusal = caller.call(ECHO, &[], &hello()).await;
    assert_eq!(error_kind(refusal.result::<EchoResponse>()), ErrorKind::OverQuota);
    assert_eq!(number(&refusal.headers, "x-ratelimit-busy-remaining"), 0.0);
}

#[tokio::test]
async fn busy_counts_a_stream_that_the_caller_abandons() {
    let (weft, backend) = grpc("quotas: [{busy: 300ms, per: 1h}]").await;
    let chat = Chat::open(&mut echo_client(weft.gateway)).await;
    sleep(ms(350)).await;
    drop(chat);
    eventually("the stream ends", async || backend.in_flight() == 0).await;
    // Few enough calls that their own time does not use the quota up.
    for _ in 0..10 {
        if call(weft.gateway, ECHO).await.is_ok() {
            sleep(ms(50)).await;
        }
    }
    assert_eq!(error_kind(call(weft.gateway, ECHO).await), ErrorKind::OverQuota);
}

#[tokio::test]
async fn each_origin_has_its_own_count_and_ipv6_is_counted_by_network() {
    let site = Site::with("[{limit: 2, per: 1h, by: [origin]}]").await;
    for (origin, allowed) in [
        ("192.0.2.1", 2),
        ("192.0.2.2", 2),
        ("192.0.2.3, 192.0.2.1", 0),
        ("2001:db8:0:1::1", 2),
        ("2001:db8:0:1::2", 0),
        ("2001:db8:0:2::1", 2),
    ] {
        assert_eq!(site.allows_from(origin).await, allowed, "{origin}");
    }
}

#[tokio::test]
async fn a_caller_cannot_claim_another_origin() {
    let (weft, _backend) = grpc("quotas: [{limit: 2, per: 1h, by: [origin]}]").await;
    assert_eq!(allowed_of(weft.gateway, 5, &[]).await, 2);
    assert_eq!(allowed_of(weft.gateway, 5, &[("x-forwarded-for", "192.0.2.1")]).await, 0);
    other_echo_client(weft.gateway).echo(hello()).await.unwrap();
}

#[tokio::test]
async fn each_mix_of_path_method_and_header_has_its_own_count() {
    let site = Site::with("[{limit: 2, per: 1h, by: [path, method, {header: X-Key}]}]").await;
    for (request, key, allowed) in [
        ("GET /a", "k", 2),
        ("GET /b", "k", 2),
        ("PUT /a", "k", 2),
        ("GET /a", "l", 2),
        ("GET /a?page=2", "k", 0),
        ("GET /b/../%61", "k", 0),
        ("GET /a/", "k", 0),
        ("GET /a;v=1", "k", 0),
    ] {
        assert_eq!(site.allows(request, &[("x-key", key)]).await, allowed, "{request} {key}");
    }
}

#[tokio::test]
async fn callers_without_the_header_share_one_count() {
    let site = Site::with("[{limit: 2, per: 1h, by: [{header: x-key}]}]").await;
    assert_eq!([site.allows_from("192.0.2.1").await, site.allows_from("192.0.2.2").await], [2, 0]);
}

#[tokio::test]
async fn only_the_first_value_of_a_keyed_header_is_counted_and_passed_on() {
    let (weft, _backend) = grpc("quotas: [{limit: 1, per: 1h, by: [{header: x-key}]}]").await;
    let caller = RawCaller::connect(weft.gateway).await;
    let reply = caller.call(ECHO, &[("x-key", "a"), ("x-key", "b")], &hello()).await;
    assert_eq!(reply.result::<EchoResponse>().unwrap().headers["x-key"], "a");
    assert_eq!(allowed_of(weft.gateway, 1, &[("x-key", "a"), ("x-key", "c")]).await, 0);
    assert_eq!(allowed_of(weft.gateway, 1, &[("x-key", "b")]).await, 1);
}

#[tokio::test]
async fn a_quota_applies_only_when_all_its_matchers_hold() {
    let when = "{origin: [10.0.0.0/8], path: /a/**, method: [GET], headers: {x-plan: free}}";
    let site = Site::with(&format!("[{{limit: 2, per: 1h, when: {when}}}]")).await;
    for (request, origin, plan, allowed) in [
        ("GET /a/1", "10.1.2.3", "free", 2),
        ("GET /a/2", "10.3.2.1", "free", 0),
        ("GET /a/1", "192.0.2.1", "free", 10),
        ("GET /b/1", "10.1.2.3", "free", 10),
        ("PUT /a/1", "10.1.2.3", "free", 10),
        ("GET /a/1", "10.1.2.3", "paid", 10),
    ] {
        let headers = [("x-forwarded-for", origin), ("x-plan", plan)];
        assert_eq!(site.allows(request, &headers).await, allowed, "{request} {headers:?}");
    }
}

#[tokio::test]
async fn last_stops_at_a_quota_that_applies() {
    let site =
        Site::with("[{limit: 5, per: 1h, when: {origin: [10.0.0.0/8]}, last: true}, {limit: 2, per: 1h}]")
            .await;
    assert_eq!([site.allows_from("10.0.0.1").await, site.allows_from("192.0.2.1").await], [5, 2]);
}

#[tokio::test]
async fn a_call_that_one_quota_refuses_uses_up_no_other() {
    let (all, each) = ("{limit: 5, per: 1h}", "{limit: 2, per: 1h, by: [origin]}");
    for quotas in [format!("[{all}, {each}]"), format!("[{each}, {all}]")] {
        let site = Site::with(&quotas).await;
        for (origin, allowed) in [("192.0.2.1", 2), ("192.0.2.2", 2), ("192.0.2.3", 1)] {
            assert_eq!(site.allows_from(origin).await, allowed, "{origin} under {quotas}");
        }
    }
}

#[tokio::test]
async fn a_reply_shows_the_tightest_quota() {
    let site = Site::with("[{limit: 9, per: 1h}, {limit: 3, per: 1m}, {limit: 7, per: 2h}]").await;
    assert_eq!(limit_and_remaining(http_get(site.weft.gateway, "/", &[]).await.headers()), [3.0, 2.0]);
}

#[tokio::test]
async fn a_default_quota_is_counted_for_each_route() {
    let routes = ["a", "b"].map(|name| format!("{{name: {name}, match: /{name}, reply: {{body: hi}}}}"));
    let weft = Weft::up(&(with_routes(&routes) + "  defaults: {quotas: [{limit: 1, per: 1h}]}")).await;
    for (path, status) in [("/a", 200), ("/a", 429), ("/b", 200), ("/b", 429)] {
        assert_eq!(http_get(weft.gateway, path, &[]).await.status(), status, "{path}");
    }
}

#[tokio::test]
async fn many_new_keys_do_not_free_a_caller_who_is_over_quota() {
    let keys = "reply: {code: not_found}, quotas: [{limit: 1, per: 1h, by: [{header: x-key}]}]";
    let (weft, _backend) = grpc(keys).await;
    let caller = RawCaller::connect(weft.gateway).await;
    let code_of =
        async |key: u32| caller.call(ECHO, &[("x-key", &key.to_string())], &hello()).await.status().code();
    assert_eq!(code_of(0).await, Code::NotFound);
    let codes: Vec<_> = stream::iter(1..1000).map(&code_of).buffer_unordered(16).collect().await;
    assert_eq!(codes, [Code::NotFound; 999]);
    assert_eq!(code_of(0).await, Code::ResourceExhausted);
    eventually("the keys are counted", async || weft.metric("weft_gateway_quota_keys").await == 1000.0).await;
}

#[tokio::test]
async fn a_denied_origin_is_forbidden_and_uses_up_no_quota() {
    let (weft, backend) = grpc("deny_origins: [127.0.0.0/31], quotas: [{limit: 1, per: 1h}]").await;
    assert_eq!(error_kind(call(weft.gateway, ECHO).await), ErrorKind::Forbidden);
    assert_eq!(http_get(weft.gateway, "/", &[("x-forwarded-for", "192.0.2.1")]).await.status(), 403);
    other_echo_client(weft.gateway).echo(hello()).await.unwrap();
    assert_eq!(backend.calls(), 1);
}

#[tokio::test]
async fn a_streams_messages_are_slowed_and_none_is_lost() {
    let (weft, _backend) = grpc("messages_per_second: 100").await;
    let caller = RawCaller::connect(weft.gateway).await;
    let messages = framed(&CollectRequest { message: "abc".into() }).repeat(200);
    // Messages are counted, whether a frame holds all of them or a part of one.
    let cases = [messages.len(), 7].map(async |frame| {
        let started = Instant::now();
        let (response, mut request) = caller.open("/demo.v1.EchoService/Collect", &[]).await;
        for piece in messages.chunks(frame) {
            request.send_data(piece.to_vec().into(), false).unwrap();
        }
        request.send_data(Default::default(), true).unwrap();
        let total = RawReply::read(response).await.result::<CollectResponse>().unwrap();
        assert_eq!(total, CollectResponse { messages: 200, bytes: 600 });
        assert!(
            (ms(950)..secs(5)).contains(&started.elapsed()),
            "{:?} in frames of {frame}",
            started.elapsed()
        );
    });
    join_all(cases).await;
}

#[tokio::test]
async fn a_quota_that_cannot_work_is_refused() {
    for quota in [
        "{limit: 5}",
        "{per: 1s}",
        "{limit: 5, per: 0s}",
        "{limit: 5, per: 1s, by: [colour]}",
        "{limit: 5, per: 1s, when: {origin: [10.0.0.0/33]}}",
    ] {
        let yaml = format!("gateway: {{defaults: {{quotas: [{quota}]}}}}");
        assert_has(&Setup::new(&yaml).refusal().await, &["gateway.defaults", "quotas[0]"]);
    }
}

#[tokio::test]
async fn an_escaped_delimiter_is_the_same_path() {
    let site = Site::with("[{limit: 3, per: 1h, by: [path], when: {path: '/users/*:delete'}}]").await;
    assert_eq!(site.allows("POST /users/a@b:delete", &[]).await, 3);
    assert_eq!(site.allows("POST /users/a%40b%3adelete", &[]).await, 0);
}

#[tokio::test]
async fn a_second_value_of_a_header_does_not_select_a_kinder_quota() {
    let kind = "{limit: 100, per: 1h, last: true, when: {headers: {x-key: 'partner-*'}}}";
    let site = Site::with(&format!("[{kind}, {{limit: 2, per: 1h}}]")).await;
    assert_eq!(site.allows("GET /", &[("x-key", "mine"), ("x-key", "partner-1")]).await, 2);
    assert_eq!(site.allows("GET /", &[("x-key", "partner-1")]).await, 10);
}
