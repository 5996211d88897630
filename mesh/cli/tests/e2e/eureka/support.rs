//! A caller of `/eureka`.

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::{HeaderMap, Request};
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
pub use serde_json::{Value, json};

pub use crate::support::*;

pub const JSON: (&str, &str) = ("content-type", "application/json");
pub const XML: (&str, &str) = ("content-type", "application/xml");

/// The least that registers `ORDERS/id`, with `more` laid over it. Its lease outlasts the test.
pub fn posted(id: &str, more: Value) -> Value {
    let mut instance = json!({
        "instanceId": id, "app": "ORDERS", "hostName": "127.0.0.1", "ipAddr": "127.0.0.1", "vipAddress": "orders",
        "port": port(9, true), "dataCenterInfo": {"name": "MyOwn"}, "leaseInfo": {"durationInSecs": 3600},
    });
    instance.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    instance
}

pub fn port(number: u16, is_enabled: bool) -> Value {
    json!({"$": number, "@enabled": is_enabled.to_string()})
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    #[track_caller]
    pub fn text(&self, status: u16) -> &str {
        assert_eq!(self.status, status, "{self:?}");
        str::from_utf8(&self.body).unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(self.text(200)).unwrap()
    }
}

#[derive(Clone)]
pub struct Eureka {
    address: SocketAddr,
    authorization: Option<String>,
}

impl Weft {
    pub fn eureka(&self) -> Eureka {
        self.eureka_as(self.token())
    }

    pub fn eureka_as(&self, token: Option<&str>) -> Eureka {
        let authorization = token.map(|token| format!("Basic {}", STANDARD.encode(format!("x:{token}"))));
        Eureka { address: self.mesh, authorization }
    }
}

impl Eureka {
    /// `line` is a method, and a path after `/eureka/`.
    pub async fn send(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let (method, path) = line.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(format!("/eureka/{path}"));
        let host = self.address.to_string();
        let own = self.authorization.as_deref().map(|value| ("authorization", value));
        let headers = headers.iter().copied().chain(own).chain([("host", &*host)]);
        let request = headers.fold(request, |request, (name, value)| request.header(name, value));
        let stream = TokioIo::new(connect(self.address).await);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.unwrap();
        tokio::spawn(connection);
        let response = soon(sender.send_request(request.body(body.to_owned()).unwrap())).await.unwrap();
        let (head, body) = response.into_parts();
        let body = soon(body.collect()).await.unwrap().to_bytes();
        Reply { status: head.status.as_u16(), headers: head.headers, body }
    }

    pub async fn ask(&self, line: &str) -> Reply {
        self.send(line, &[("accept", "application/json")], "").await
    }

    pub async fn ok(&self, line: &str) {
        assert_eq!(self.ask(line).await.text(200), "");
    }

    pub async fn post(&self, instance: Value) -> Reply {
        let line = format!("POST apps/{}", instance["app"].as_str().unwrap());
        self.send(&line, &[JSON], &json!({"instance": instance}).to_string()).await
    }

    pub async fn register(&self, instance: Value) {
        assert_eq!(self.post(instance).await.text(204), "");
    }

    pub async fn instance(&self, id: &str) -> Value {
        self.ask(&format!("GET apps/ORDERS/{id}")).await.json()["instance"].take()
    }

    /// A list's hash, and its instances as `ACTION id port`.
    pub async fn outline(&self, path: &str) -> (String, Vec<String>) {
        let list = self.ask(&format!("GET {path}")).await.json()["applications"].take();
        let applications = list["application"].as_array().unwrap();
        let instances =
            applications.iter().flat_map(|application| application["instance"].as_array().unwrap());
        let line = |own: &Value| format!("{} {} {}", own["actionType"], own["instanceId"], own["port"]["$"]);
        let lines = instances.map(|instance| line(instance).replace('"', ""));
        (list["apps__hashcode"].as_str().unwrap().to_owned(), lines.collect())
    }

    pub async fn delta(&self) -> Vec<String> {
        self.outline("apps/delta").await.1
    }
}
