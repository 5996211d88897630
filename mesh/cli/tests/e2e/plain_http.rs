//! Routes to backends that speak plain HTTP/1.1 or HTTP/2.

use std::{borrow::Borrow, convert::Infallible};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::{
    body::{Body, Frame, Incoming},
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{net::TcpSocket, sync::mpsc, time::timeout};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::codegen::StdError;

use crate::support::*;

const SCHEMES: [&str; 2] = ["http", "h2c"];

/// Settings with these routes. More keys of `gateway` may follow, indented.
pub fn with_routes(routes: &[impl Borrow<str>]) -> String {
    format!("gateway:\n  workers: 2\n  routes: [{}]\n", routes.join(", "))
}

/// A request without a body, on a new connection.
pub async fn send(address: SocketAddr, method: &str, path: &str, headers: Headers<'_>) -> Response<String> {
    let (head, body) = open(address, method, path, headers, String::new()).await.into_parts();
    let body = soon(body.collect()).await.unwrap().to_bytes();
    Response::from_parts(head, String::from_utf8(body.into()).unwrap())
}

async fn open(
    address: SocketAddr,
    method: &str,
    path: &str,
    headers: Headers<'_>,
    body: impl Body<Data = Bytes, Error: Into<StdError>> + Send + 'static,
) -> Response<Incoming> {
    let mut request = Request::builder().method(method).uri(path).body(body).unwrap();
    *request.headers_mut() = header_map(headers);
    request.headers_mut().entry("host").or_insert(address.to_string().parse().unwrap());
    let stream = TokioIo::new(connect(address).await);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.unwrap();
    tokio::spawn(connection);
    soon(sender.send_request(request)).await.unwrap()
}

/// Sends the body back as it arrives. Each header comes back as `got-NAME`, and so do `uri` and `version`.
async fn mirror(scheme: &'static str) -> TcpServer {
    let reflect = |request: Request<Incoming>| async {
        let (head, body) = request.into_parts();
        let mut reply = Response::builder()
            .header("got-uri", head.uri.path_and_query().unwrap().as_str())
            .header("got-version", format!("{:?}", head.version));
        for (name, value) in &head.headers {
            reply = reply.header(format!("got-{name}"), value);
        }
        reply.body(body)
    };
    TcpServer::start(move |stream| async move {
        let (stream, service) = (TokioIo::new(stream), service_fn(reflect));
        match scheme {
            "h2c" => http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service).await,
            _ => http1::Builder::new().serve_connection(stream, service).await,
        }
    })
    .await
}

async fn in_front_of(scheme: &str, backend: SocketAddr, keys: &str) -> Weft {
    Weft::up(&with_routes(&[format!("{{name: web, addresses: ['{scheme}://{backend}'], {keys}}}")])).await
}

/// A POST to a [`mirror`], whose body stays open.
struct Upload {
    pieces: mpsc::UnboundedSender<Result<Frame<Bytes>, Infallible>>,
    reply: Incoming,
}

impl Upload {
    async fn start(gateway: SocketAddr) -> Self {
        let (pieces, body) = mpsc::unbounded_channel();
        pieces.send(Ok(Frame::data("first".into()))).unwrap();
        let reply =
            open(gateway, "POST", "/", &[], StreamBody::new(UnboundedReceiverStream::new(body))).await;
        let mut upload = Self { pieces, reply: reply.into_body() };
        upload.assert_returns(b"first").await;
        upload
    }

    async fn assert_echoes(&mut self, piece: Bytes) {
        self.pieces.send(Ok(Frame::data(piece.clone()))).unwrap();
        self.assert_returns(&piece).await;
    }

    async fn assert_returns(&mut self, piece: &[u8]) {
        let mut returned = Vec::new();
        while returned.len() < piece.len() {
            returned.extend(soon(self.reply.frame()).await.unwrap().unwrap().into_data().unwrap());
        }
        assert!(returned == piece);
    }

    async fn finish(self) {
        drop(self.pieces);
        assert_eq!(soon(self.reply.collect()).await.unwrap().to_bytes(), "");
    }
}

#[tokio::test]
async fn the_prefix_is_kept_by_default() {
    for (scheme, version) in SCHEMES.into_iter().zip(["HTTP/1.1", "HTTP/2.0"]) {
        let backend = mirror(scheme).await;
        let weft = in_front_of(scheme, backend.address, "match: /auth/**").await;
        let reply = http_get(weft.gateway, "/auth/login?next=%2F", &[]).await;
        assert_eq!(values(reply.headers(), "got-version"), [version]);
        assert_eq!(values(reply.headers(), "got-uri"), ["/auth/login?next=%2F"]);
        assert!(!reply.headers().contains_key("got-x-forwarded-prefix"));
    }
}

#[tokio::test]
async fn a_stripped_prefix_is_named_in_a_header() {
    for scheme in SCHEMES {
        let backend = mirror(scheme).await;
        let weft = in_front_of(scheme, backend.address, "match: /api/auth/**, strip_prefix: true").await;
        for (path, rest) in [
            ("/api/auth/login?next=%2F", "/login?next=%2F"),
            ("/api/auth/api/auth/", "/api/auth/"),
            ("/api//%61uth;v=1/login", "/login"),
            ("/api/auth?a=b", "/?a=b"),
            ("/api/auth", "/"),
        ] {
            let reply = http_get(weft.gateway, path, &[("x-forwarded-prefix", "/forged")]).await;
            assert_eq!(values(reply.headers(), "got-uri"), [rest], "{path}");
            assert_eq!(values(reply.headers(), "got-x-forwarded-prefix"), ["/api/auth"], "{path}");
        }
    }
}

#[tokio::test]
async fn a_backends_own_error_is_passed_on() {
    let backend = http_backend(|request| (503, request.method().to_string())).await;
    let weft = in_front_of("http", backend.address, "match: /**").await;
    let reply = send(weft.gateway, "PATCH", "/", &[]).await;
    assert_eq!((reply.status().as_u16(), &**reply.body()), (503, "PATCH"));
}

#[tokio::test]
async fn bodies_stream_in_both_directions() {
    for scheme in SCHEMES {
        let backend = mirror(scheme).await;
        let weft = in_front_of(scheme, backend.address, "match: /**").await;
        let mut upload = Upload::start(weft.gateway).await;
        for length in [1, 1 << 20, 100] {
            upload.assert_echoes(std::iter::repeat_with(|| fastrand::u8(..)).take(length).collect()).await;
        }
        upload.finish().await;
    }
}

#[tokio::test]
async fn a_backend_that_does_not_accept_is_given_up_at_the_connect_timeout() {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(ANY_PORT).unwrap();
    let listener = socket.listen(1).unwrap();
    let address = listener.local_addr().unwrap();
    // Once the backlog is full, the kernel leaves new connections unanswered.
    let mut backlog = Vec::new();
    while let Ok(stream) = timeout(ms(300), connect(address)).await {
        backlog.push(stream);
        assert!(backlog.len() < 16, "the backlog never fills");
    }
    let weft = in_front_of("http", address, "match: /**, connect_timeout: 200ms").await;
    let started = Instant::now();
    let reply = http_get(weft.gateway, "/", &[]).await;
    assert!(reply.status().is_server_error(), "{reply:?}");
    assert!((ms(200)..ms(2900)).contains(&started.elapsed()), "{:?}", started.elapsed());
}

#[tokio::test]
async fn a_silent_backend_is_given_up_at_the_idle_timeout() {
    let backend = TcpServer::start(|mut stream| async move { until_closed(&mut stream).await }).await;
    let weft = in_front_of("http", backend.address, "match: /**, idle_timeout: 200ms").await;
    let started = Instant::now();
    let reply = http_get(weft.gateway, "/", &[]).await;
    assert_eq!(reply.status(), 504, "{reply:?}");
    assert!(started.elapsed() >= ms(200));
}

#[tokio::test]
async fn the_idle_timeout_cuts_a_body_only_when_it_stands_still() {
    let cases = SCHEMES.map(async |scheme| {
        let backend = mirror(scheme).await;
        let weft = in_front_of(scheme, backend.address, "match: /**, idle_timeout: 1s").await;
        let (started, mut upload) = (Instant::now(), Upload::start(weft.gateway).await);
        while started.elapsed() < ms(1500) {
            sleep(ms(50)).await;
            upload.assert_echoes("more".into()).await;
        }
        assert!(soon(upload.reply.collect()).await.is_err(), "a cut body must not look whole");
    });
    futures_util::future::join_all(cases).await;
}
