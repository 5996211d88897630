//! Deadlines and cancellation.

use std::future::poll_fn;

use h2::Reason;
use weft_wire::grpc::parse_timeout;

use crate::{fidelity::both_ends, support::*};

const SHORT: Headers<'static> = &[("grpc-timeout", "700m")];

#[track_caller]
fn assert_timed_out(reply: &RawReply) {
    assert_eq!(reply.status().code(), Code::DeadlineExceeded);
    assert_eq!(error_kind(reply.result::<()>()), ErrorKind::TimedOut);
}

#[tokio::test]
async fn a_deadline_ends_a_call_at_any_stage_and_cancels_it_at_the_backend() {
    let (caller, _weft, mut backend) = both_ends().await;
    let started = Instant::now();
    let unanswered = caller.send(ECHO, SHORT, &hello()).await;
    let (_first, mut silent) = backend.next().await;
    let (uploading, _upload) = caller.open(CHAT, SHORT).await;
    let (_second, mut listening) = backend.next().await;
    let streaming = caller.send(REPEAT, SHORT, &hello()).await;
    let mut stream = backend.next().await.1.send_response(grpc_head(&[]), false).unwrap();

    for response in [unanswered, uploading, streaming] {
        assert_timed_out(&RawReply::read(response).await);
        assert!((ms(700)..secs(3)).contains(&started.elapsed()), "{:?}", started.elapsed());
    }
    assert_eq!(soon(poll_fn(|cx| silent.poll_reset(cx))).await.unwrap(), Reason::CANCEL);
    assert_eq!(soon(poll_fn(|cx| listening.poll_reset(cx))).await.unwrap(), Reason::CANCEL);
    assert_eq!(soon(poll_fn(|cx| stream.poll_reset(cx))).await.unwrap(), Reason::CANCEL);
}

#[tokio::test]
async fn a_deadline_is_reported_as_such_though_a_tonic_backend_says_cancelled() {
    let backend = Backend::start("a");
    let weft = Weft::up(&route_all_to(&[backend.address])).await;
    let caller = RawCaller::connect(weft.gateway).await;
    for _ in 0..10 {
        assert_timed_out(&caller.call(ECHO, &[("grpc-timeout", "30m")], &slow(secs(60))).await);
    }
}

#[tokio::test]
async fn a_deadline_frees_the_backend_from_a_caller_that_does_not_read() {
    let (caller, _weft, mut backend) = both_ends().await;
    let _unread = caller.send(REPEAT, SHORT, &hello()).await;
    let stream = backend.next().await.1.send_response(grpc_head(&[]), false).unwrap();
    let started = Instant::now();
    soon(keep_sending(stream, framed(&flood()), drop)).await;
    assert!(started.elapsed() < secs(3));
}

#[tokio::test]
async fn each_attempt_is_told_only_the_time_that_is_left() {
    let (caller, _weft, mut backend) = both_ends().await;
    let _response = caller.send(ECHO, &[("grpc-timeout", "1M")], &hello()).await;
    let (request, mut respond) = backend.next().await;
    let first = parse_timeout(&request.headers()["grpc-timeout"]).unwrap();
    assert!((secs(50)..=secs(60)).contains(&first), "{first:?}");

    sleep(ms(200)).await;
    respond.send_reset(Reason::REFUSED_STREAM);
    let second = parse_timeout(&backend.next().await.0.headers()["grpc-timeout"]).unwrap();
    assert!(second <= first - ms(200), "{second:?} after {first:?}");
}

#[tokio::test]
async fn a_malformed_timeout_is_refused_and_the_longest_is_not() {
    let backend = Backend::start("a");
    let weft = Weft::up(&route_all_to(&[backend.address])).await;
    let caller = RawCaller::connect(weft.gateway).await;
    for timeout in ["soon", "5", "-1S", "123456789S"] {
        let reply = caller.call(ECHO, &[("grpc-timeout", timeout)], &hello()).await;
        assert_eq!(error_kind(reply.result::<()>()), ErrorKind::MalformedCall, "{timeout}");
    }
    assert_eq!(caller.call(ECHO, &[("grpc-timeout", "99999999H")], &hello()).await.status().code(), Code::Ok);
}

#[tokio::test]
async fn a_cancellation_reaches_the_backend_before_and_within_the_reply() {
    let (caller, _weft, mut backend) = both_ends().await;
    for (has_request_ended, has_reply_begun) in [(true, false), (true, true), (false, false), (false, true)] {
        let (response, mut upload) = caller.open(CHAT, &[]).await;
        upload.send_data(framed(&hello()), has_request_ended).unwrap();
        let (_request, mut respond) = backend.next().await;
        let reason = if has_reply_begun {
            let mut reply = respond.send_response(grpc_head(&[]), false).unwrap();
            let _response = soon(response).await.unwrap();
            upload.send_reset(Reason::CANCEL);
            soon(poll_fn(|cx| reply.poll_reset(cx))).await
        } else {
            upload.send_reset(Reason::CANCEL);
            soon(poll_fn(|cx| respond.poll_reset(cx))).await
        };
        assert_eq!(reason.unwrap(), Reason::CANCEL, "{has_request_ended} {has_reply_begun}");
    }
}

#[tokio::test]
async fn an_upload_that_breaks_off_does_not_look_complete_to_the_backend() {
    let (caller, _weft, mut backend) = both_ends().await;
    let (_response, mut upload) = caller.open(CHAT, &[]).await;
    upload.send_data(framed(&hello()), false).unwrap();
    let (mut request, _respond) = backend.next().await;
    drop(caller);
    assert_eq!(read_data(request.body_mut()).await.unwrap_err().reason(), Some(Reason::CANCEL));
}
