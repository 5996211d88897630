//! One attempt over HTTP/1.1, and the connections that wait for the next.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use http::{HeaderValue, Request, Response, Uri, header};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::time::{self, Instant};
use weft_wire::{Body, hop};

use super::{Endpoint, dial::IDLE_TIME};
use crate::call::{Call, Failure, Upload};

const MAX_IDLE_CONNECTIONS: usize = 256;

/// The most recently used last.
#[derive(Default)]
pub(super) struct Idle(Mutex<Vec<(SendRequest<Upload>, Instant)>>);

impl Idle {
    fn take(&self) -> Option<SendRequest<Upload>> {
        let mut idle = self.0.lock();
        let expired = idle.partition_point(|(_, since)| since.elapsed() > IDLE_TIME);
        idle.drain(..expired);
        std::iter::from_fn(|| idle.pop()).map(|(sender, _)| sender).find(SendRequest::is_ready)
    }

    async fn put_back_when_free(idle: Weak<Self>, mut sender: SendRequest<Upload>) {
        if sender.ready().await.is_ok()
            && let Some(idle) = idle.upgrade()
        {
            let mut idle = idle.0.lock();
            if idle.len() < MAX_IDLE_CONNECTIONS {
                idle.push((sender, Instant::now()));
            }
        }
    }
}

pub(super) async fn exchange(endpoint: &Endpoint, call: &mut Call) -> Result<Response<Body>, Failure> {
    let idle = &endpoint.0.lanes[call.lane].http1;
    let reused = idle.take();
    let is_reused = reused.is_some();
    let mut sender = match reused {
        Some(sender) => sender,
        None => connect(endpoint, call.connect_time).await?,
    };
    call.was_sent = true;
    let mut response = sender.try_send_request(request(call)).await.map_err(|mut failed| {
        let was_unsent = failed.take_message().is_some();
        let error = failed.into_error();
        // A server may close an idle connection just as it is reused. RFC 9112, 9.3.1 allows a repeat.
        if was_unsent
            || is_reused && !error.is_parse() && !error.is_user() && call.head.method.is_idempotent()
        {
            Failure::unseen()
        } else if error.is_user() {
            Failure::caller_left()
        } else {
            // hyper's own words for a refused certificate are "connection error".
            Failure::broken(std::error::Error::source(&error).unwrap_or(&error))
        }
    })?;
    tokio::spawn(Idle::put_back_when_free(Arc::downgrade(idle), sender));
    hop::remove_headers(response.headers_mut());
    Ok(response.map(Body::new))
}

async fn connect(endpoint: &Endpoint, limit: Duration) -> Result<SendRequest<Upload>, Failure> {
    let dialed = time::timeout(limit, endpoint.0.dialer.dial(weft_tls::HTTP1)).await;
    let stream = dialed.unwrap_or_else(|_| Err(format!("no answer in {limit:?}")));
    let stream = stream.map_err(|cause| Failure::unreachable(&cause))?;
    let (sender, connection) = http1::handshake(TokioIo::new(stream))
        .await
        .map_err(|error| Failure::unreachable(&error.to_string()))?;
    tokio::spawn(connection);
    Ok(sender)
}

fn request(call: &mut Call) -> Request<Upload> {
    let length = call.upload.whole_length();
    let mut request = Request::new(call.upload.detach());
    let head = &call.head;
    *request.method_mut() = head.method.clone();
    *request.uri_mut() = head.uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
    let headers = request.headers_mut();
    *headers = head.headers.clone();
    headers.remove(header::TE);
    if let Some(host) =
        head.uri.authority().and_then(|authority| HeaderValue::try_from(authority.as_str()).ok())
    {
        headers.insert(header::HOST, host);
    }
    match length {
        Some(0) => {}
        Some(length) => drop(headers.insert(header::CONTENT_LENGTH, length.into())),
        None if headers.contains_key(header::CONTENT_LENGTH) => {}
        // Said outright, because hyper would send a GET of unknown length without its body.
        None => drop(headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"))),
    }
    // HTTP/2 may split cookies over several fields, and HTTP/1.1 may not (RFC 9113, 8.2.3).
    let cookies: Vec<_> = head.headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if let (2.., Ok(joined)) = (cookies.len(), HeaderValue::try_from(cookies.join(&b"; "[..]))) {
        headers.insert(header::COOKIE, joined);
    }
    request
}
