//! A backend that mirrors its requests, and a caller that speaks HTTP/1.1.

use std::{
    convert::Infallible,
    fs,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::TokioIo;
pub use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;
use tonic::{
    service::Routes,
    transport::{Server, server::TcpIncoming},
};
use tonic_types::{ErrorDetails, StatusExt};

use super::reflection::RawReflection;
pub use crate::support::*;

pub const JSON: (&str, &str) = ("content-type", "application/json");
pub const SHOP: &str = include_str!("shop.proto");

/// The descriptors of a file and of its imports.
pub fn compile(text: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in weft_proto::SOURCES.iter().chain([&("shop.proto", text)]) {
        fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        fs::write(folder.path().join(name), text).unwrap();
    }
    let mut compiler = protox::Compiler::new([folder.path()]).unwrap();
    compiler.include_imports(true).open_file("shop.proto").unwrap().encode_file_descriptor_set()
}

/// With the header `x-fail`, a call ends in NOT_FOUND after its messages.
pub struct Mirror {
    pub address: SocketAddr,
    heads: Arc<Mutex<Vec<http::request::Parts>>>,
    _server: AbortOnDropHandle<()>,
}

impl Mirror {
    /// It has reflection, which shows `service` of this file.
    pub fn start(text: &str, service: &str) -> Self {
        let (descriptors, heads) = (compile(text), Arc::<Mutex<Vec<_>>>::default());
        let reflection = RawReflection::of(&descriptors, service);
        let seen = heads.clone();
        let mirror = tower::service_fn(move |request: Request<_>| {
            let (head, body) = request.into_parts();
            let (mut trailers, fails) = (HeaderMap::new(), head.headers.contains_key("x-fail"));
            let details = ErrorDetails::with_resource_info("order", "7", "", "");
            let status = if fails {
                Status::with_error_details(Code::NotFound, "no order «7»", details)
            } else {
                Status::ok("")
            };
            status.add_header(&mut trailers).unwrap();
            trailers.insert("x-cost", 3.into());
            seen.lock().unwrap().push(head);
            let frames = BodyExt::into_data_stream(body).map(|data: Result<Bytes, _>| data.map(Frame::data));
            let body = tonic::body::Body::new(StreamBody::new(
                frames.chain(stream::iter([Ok(Frame::trailers(trailers))])),
            ));
            async {
                Ok::<_, Infallible>(
                    Response::builder().header("content-type", "application/grpc").body(body).unwrap(),
                )
            }
        });
        let routes = Routes::new(reflection)
            .into_axum_router()
            .route_service(&format!("/{service}/{{method}}"), mirror);
        let incoming = TcpIncoming::bind(ANY_PORT).unwrap().with_nodelay(Some(true));
        let address = incoming.local_addr().unwrap();
        let server = Server::builder().add_routes(routes.into()).serve_with_incoming(incoming);
        Self {
            address,
            heads,
            _server: AbortOnDropHandle::new(tokio::spawn(async { server.await.unwrap() })),
        }
    }

    pub fn shop() -> Self {
        Self::start(SHOP, "shop.Orders")
    }

    pub fn calls(&self) -> usize {
        self.heads.lock().unwrap().len()
    }

    pub fn last(&self) -> http::request::Parts {
        self.heads.lock().unwrap().last().unwrap().clone()
    }
}

/// A mesh with these settings, and the shop exposed as `orders`.
pub async fn with_shop(yaml: &str) -> (Weft, Mirror) {
    let (weft, shop) = (Weft::up(yaml).await, Mirror::shop());
    weft.join(exposed("orders", shop.address)).await;
    weft.learns("shop.Orders").await;
    (weft, shop)
}

pub struct Page {
    pub status: u16,
    pub headers: HeaderMap,
    pub bytes: Bytes,
}

impl Page {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.bytes).unwrap_or_else(|_| panic!("{} {:?}", self.status, self.bytes))
    }

    /// The JSON of a call that must have succeeded.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{:?}", self.bytes);
        self.json()
    }

    pub fn lines(&self) -> Vec<Value> {
        str::from_utf8(&self.bytes).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Empty if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    #[track_caller]
    pub fn assert_error(&self, status: u16, code: &str, cause: &str) {
        let json = self.json();
        assert_eq!((self.status, &json["code"]), (status, &json!(code)), "{json}");
        assert_eq!(json["requestId"], self.header("x-request-id"));
        assert_has(json["message"].as_str().unwrap(), &[cause]);
    }
}

impl Weft {
    pub async fn learns(&self, service: &str) {
        eventually("the gateway has its descriptors", async || {
            Reflection::v1(self.gateway).list().await.iter().any(|name| name == service)
        })
        .await;
    }

    /// `line` is a method and a path.
    pub async fn open(
        &self,
        line: &str,
        headers: &[(&str, &str)],
        body: impl Into<Bytes>,
    ) -> Response<Incoming> {
        let (method, path) = line.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(path).header("host", self.gateway.to_string());
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(connect(self.gateway).await)).await.unwrap();
        tokio::spawn(connection);
        soon(sender.send_request(request.body(Full::new(body.into())).unwrap())).await.unwrap()
    }

    pub async fn send(&self, line: &str, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Page {
        let (head, body) = self.open(line, headers, body).await.into_parts();
        Page {
            status: head.status.as_u16(),
            headers: head.headers,
            bytes: soon(body.collect()).await.unwrap().to_bytes(),
        }
    }

    pub async fn post(&self, path: &str, body: impl ToString) -> Page {
        self.send(&format!("POST {path}"), &[JSON], body.to_string()).await
    }

    pub async fn get(&self, path: &str) -> Page {
        self.send(&format!("GET {path}"), &[], "").await
    }
}
