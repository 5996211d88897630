//! The echo service behind every proxy.

use anyhow::{Context, Result};
use bytes::Bytes;
use h2::RecvStream;
use h2::server::SendResponse;
use http::header::{AUTHORIZATION, CONTENT_TYPE, COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
use tokio::net::TcpStream;
use tokio::task::spawn_local;

use super::options::Scenario;
use crate::message::Reader;
use crate::socket;

pub const UNARY: &str = "/bench.Echo/Unary";
pub const STREAM: &str = "/bench.Echo/Stream";
/// Like `UNARY`, and also reports some of the headers that arrived, under the names below.
pub const INSPECT: &str = "/bench.Echo/Inspect";
pub const SEEN_ID: &str = "x-seen-request-id";
pub const SEEN_COOKIE: &str = "x-seen-cookie";
pub const SEEN_TOKEN: &str = "x-seen-authorization";
pub const SEEN_USER: &str = "x-seen-user";

const GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");

pub fn start(scenario: Scenario) -> Result<u16> {
    spawn(move |stream| serve(stream, scenario))
}

/// Serves on a thread of its own until the process ends, and returns the port.
pub fn spawn<F: Future<Output = Result<()>> + 'static>(
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> Result<u16> {
    let listener = socket::listen(0)?.into_std()?;
    let port = listener.local_addr()?.port();
    std::thread::spawn(move || {
        let served = crate::run_on_this_thread(async {
            let listener = tokio::net::TcpListener::from_std(listener)?;
            loop {
                spawn_local(serve(listener.accept().await?.0));
            }
        });
        if let Err(error) = served {
            eprintln!("the backend stopped: {error:#}");
        }
    });
    Ok(port)
}

// Errors here go unreported: the load counts every call that they spoil.
async fn serve(stream: TcpStream, scenario: Scenario) -> Result<()> {
    let mut connection = h2::server::Builder::new()
        .initial_window_size(socket::STREAM_WINDOW)
        .initial_connection_window_size(socket::CONNECTION_WINDOW)
        .max_concurrent_streams(1024)
        .handshake(socket::coalesce(stream)?)
        .await?;
    while let Some(call) = connection.accept().await {
        let (request, respond) = call?;
        spawn_local(answer(request, respond, scenario));
    }
    Ok(())
}

async fn answer(
    request: Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
    scenario: Scenario,
) -> Result<()> {
    let (request, body) = request.into_parts();
    let mut messages = Reader::new(body);
    let mut response = Response::new(());
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, const { HeaderValue::from_static("application/grpc") });
    if scenario.is_guarded() {
        headers.insert(SET_COOKIE, const { HeaderValue::from_static("visit=7c1e52a9; Path=/; HttpOnly") });
    }
    match request.uri.path() {
        UNARY | STREAM => {}
        INSPECT => {
            for (sent, seen) in [
                ("x-request-id", SEEN_ID),
                (COOKIE.as_str(), SEEN_COOKIE),
                (AUTHORIZATION.as_str(), SEEN_TOKEN),
                ("x-weft-user", SEEN_USER),
            ] {
                if let Some(value) = request.headers.get(sent) {
                    headers.insert(seen, value.clone());
                }
            }
        }
        _ => {
            headers.insert(GRPC_STATUS, HeaderValue::from(12));
            respond.send_response(response, true)?;
            return Ok(());
        }
    }

    // As in a real service, the reply starts only once a whole message is in.
    let first = messages.next().await?.context("the request has no message")?;
    let mut reply = respond.send_response(response, false)?;
    reply.send_data(first, false)?;
    while let Some(message) = messages.next().await? {
        reply.send_data(message, false)?;
    }
    reply.send_trailers(HeaderMap::from_iter([(GRPC_STATUS, const { HeaderValue::from_static("0") })]))?;
    Ok(())
}
