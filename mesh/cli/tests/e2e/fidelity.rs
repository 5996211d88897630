//! A call through the gateway has the same result as a direct one.

use bytes::Bytes;
use h2::Reason;

use crate::support::*;

/// A caller and a backend with a gateway between them.
pub async fn both_ends() -> (RawCaller, Weft, RawBackend) {
    let backend = RawBackend::start().await;
    let weft = Weft::up(&route_all_to(&[backend.address])).await;
    (RawCaller::connect(weft.gateway).await, weft, backend)
}

/// Repeated keys, and binary values with and without padding.
const METADATA: Headers<'static> =
    &[("tag", "one"), ("blob-bin", "AAEC/w"), ("tag", "two, three"), ("blob-bin", "/w=="), ("empty", "")];

const ERROR: Headers<'static> = &[
    ("grpc-status", "9"),
    ("grpc-message", "caf%C3%A9 100%25, and a bad escape: %zz"),
    ("grpc-status-details-bin", "CAkSBG9vcHM"),
];

#[track_caller]
fn assert_carries(actual: &http::HeaderMap, expected: Headers<'_>) {
    let expected = header_map(expected);
    for name in expected.keys() {
        assert_eq!(values(actual, name.as_str()), values(&expected, name.as_str()), "{name}");
    }
}

#[tokio::test]
async fn the_request_arrives_as_it_was_sent() {
    let (caller, _weft, mut backend) = both_ends().await;
    let grpc = [("content-type", "application/grpc+custom"), ("grpc-encoding", "gzip"), ("te", "trailers")];
    let headers = [METADATA, &grpc, &[("authorization", "Bearer theirs"), ("user-agent", "mine/1")]].concat();
    let (_response, mut upload) = caller.open("/any.Service/Method", &headers).await;
    // Flagged as compressed, and cut inside the prefix: the gateway must not look.
    upload.send_data(Bytes::from_static(b"\x01\0\0"), false).unwrap();
    upload.send_data(Bytes::from_static(b"\0\x03abc"), false).unwrap();
    upload.send_data(Bytes::new(), true).unwrap();

    let (mut request, _respond) = backend.next().await;
    assert_eq!((request.method().as_str(), request.uri().path()), ("POST", "/any.Service/Method"));
    assert_carries(request.headers(), &headers);
    assert!(!request.headers().contains_key("grpc-timeout"), "no deadline is made up");
    assert_eq!(read_data(request.body_mut()).await.unwrap(), b"\x01\0\0\0\x03abc");
}

#[tokio::test]
async fn headers_messages_and_an_error_in_the_trailers_come_back_unchanged() {
    let (caller, _weft, mut backend) = both_ends().await;
    let response = caller.send(ECHO, &[], &hello()).await;
    let mut reply = backend.next().await.1.send_response(grpc_head(METADATA), false).unwrap();
    reply.send_data(framed(&hello()), false).unwrap();
    let trailers = [ERROR, METADATA].concat();
    reply.send_trailers(header_map(&trailers)).unwrap();

    let reply = RawReply::read(response).await;
    assert_carries(&reply.headers, METADATA);
    assert_eq!(reply.data, framed(&hello()));
    assert_eq!(reply.trailers, header_map(&trailers));
}

#[tokio::test]
async fn a_trailers_only_reply_stays_one_frame_whatever_its_status() {
    let (caller, _weft, mut backend) = both_ends().await;
    for code in 0..=17 {
        let code = code.to_string();
        let headers = [&[("grpc-status", &*code)], &ERROR[1..], METADATA].concat();
        let response = caller.send(ECHO, &[], &hello()).await;
        backend.next().await.1.send_response(grpc_head(&headers), true).unwrap();

        let reply = RawReply::read(response).await;
        assert!(reply.is_trailers_only, "{reply:?}");
        assert_carries(&reply.headers, &headers);
    }
}

#[tokio::test]
async fn large_trailers_come_back_whole() {
    let (caller, _weft, mut backend) = both_ends().await;
    let trace = "stack frame ".repeat(10_000) + "end";
    let trailers = [("grpc-status", "13"), ("grpc-message", &trace)];
    let response = caller.send(ECHO, &[], &hello()).await;
    let mut reply = backend.next().await.1.send_response(grpc_head(&[]), false).unwrap();
    reply.send_trailers(header_map(&trailers)).unwrap();
    assert!(RawReply::read(response).await.trailers == header_map(&trailers));
}

#[tokio::test]
async fn early_headers_do_not_wait_for_a_message() {
    let (caller, _weft, mut backend) = both_ends().await;
    let (response, _upload) = caller.open(CHAT, &[]).await;
    let (_request, mut respond) = backend.next().await;
    let _reply = respond.send_response(grpc_head(&[("early", "yes")]), false).unwrap();
    assert_eq!(soon(response).await.unwrap().headers()["early"], "yes");
}

#[tokio::test]
async fn a_refusal_gets_through_while_the_caller_is_still_sending() {
    let (caller, _weft, mut backend) = both_ends().await;
    for is_trailers_only in [true, false].repeat(5) {
        let (response, upload) = caller.open(CHAT, &[]).await;
        let sending = tokio::spawn(keep_sending(upload, framed(&flood()), drop));
        let (mut request, mut respond) = backend.next().await;
        soon(request.body_mut().data()).await.unwrap().unwrap();
        if is_trailers_only {
            respond.send_response(grpc_head(ERROR), true).unwrap();
        } else {
            respond.send_response(grpc_head(&[]), false).unwrap().send_trailers(header_map(ERROR)).unwrap();
        }
        drop((request, respond));

        let reply = RawReply::read(response).await;
        assert_carries(if is_trailers_only { &reply.headers } else { &reply.trailers }, ERROR);
        soon(sending).await.expect("the caller is told to stop sending");
    }
}

#[tokio::test]
async fn a_reset_by_the_backend_becomes_the_status_that_grpc_prescribes() {
    let (caller, _weft, mut backend) = both_ends().await;
    for (reason, code) in [
        (Reason::CANCEL, Code::Cancelled),
        (Reason::ENHANCE_YOUR_CALM, Code::ResourceExhausted),
        (Reason::INADEQUATE_SECURITY, Code::PermissionDenied),
        (Reason::INTERNAL_ERROR, Code::Internal),
        (Reason::NO_ERROR, Code::Internal),
    ] {
        let response = caller.send(ECHO, &[], &hello()).await;
        backend.next().await.1.send_reset(reason);
        assert_eq!(RawReply::read(response).await.status().code(), code, "{reason:?} before the reply");

        let response = caller.send(ECHO, &[], &hello()).await;
        let mut reply = backend.next().await.1.send_response(grpc_head(&[]), false).unwrap();
        let mut body = soon(response).await.unwrap().into_body();
        reply.send_reset(reason);
        let status = Status::from_header_map(&soon(body.trailers()).await.unwrap().unwrap()).unwrap();
        assert_eq!(status.code(), code, "{reason:?} within the reply");
    }
}

#[tokio::test]
async fn a_reply_that_ends_without_a_status_is_no_success() {
    let (caller, _weft, mut backend) = both_ends().await;
    let response = caller.send(ECHO, &[], &hello()).await;
    let mut reply = backend.next().await.1.send_response(grpc_head(&[]), false).unwrap();
    reply.send_data(framed(&hello()), true).unwrap();
    assert_eq!(RawReply::read(response).await.status().code(), Code::Unknown);
}

#[tokio::test]
async fn a_backend_that_dies_within_a_stream_ends_it_as_unavailable() {
    let mut demo = Demo::start("a").await;
    let weft = Weft::up(&route_all_to(&[demo.address])).await;
    let quiet = RepeatRequest { interval: secs(60).try_into().ok(), ..trickle() };
    let mut replies = echo_client(weft.gateway).repeat(quiet).await.unwrap().into_inner();
    demo.process.kill();
    let ending = soon(replies.message()).await;
    assert_eq!(ending.as_ref().unwrap_err().code(), Code::Unavailable);
    assert_eq!(error_kind(ending), ErrorKind::BackendFailed);
}
