//! As much of a Kubernetes API server as listing, watching and creating take. The chart's test meets a real one.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    body::{Frame, Incoming},
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::support::*;

pub struct Api {
    state: Arc<Mutex<State>>,
    kubeconfig: NamedTempFile,
    _server: TcpServer,
}

/// A kind in the plural, a namespace and a name.
type Place = [String; 3];

#[derive(Default)]
struct State {
    objects: BTreeMap<Place, Value>,
    log: Vec<(Place, Value)>,
    /// Each with its kind and its namespace, which is empty for all.
    watches: Vec<([String; 2], mpsc::UnboundedSender<Value>)>,
    forbidden: Option<&'static str>,
}

fn covers([kind, namespace]: &[String; 2], place: &Place) -> bool {
    *kind == place[0] && (namespace.is_empty() || *namespace == place[1])
}

fn failure(code: u16, reason: &str) -> Value {
    json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": reason})
}

impl State {
    fn record(&mut self, place: Place, change: &str, mut object: Value) {
        object["metadata"]["resourceVersion"] = (self.log.len() + 1).to_string().into();
        let event = json!({"type": change, "object": object});
        self.watches
            .iter()
            .filter(|(scope, _)| covers(scope, &place))
            .for_each(|(_, watch)| _ = watch.send(event.clone()));
        self.log.push((place, event));
    }
}

impl Api {
    /// Its clients' own namespace is `shop`.
    pub async fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let own = state.clone();
        let server = TcpServer::start(move |stream| {
            let state = own.clone();
            let service = service_fn(move |request| answer(state.clone(), request));
            hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service)
        })
        .await;
        let kubeconfig = NamedTempFile::new().unwrap();
        let config = json!({
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "namespace": "shop"}}],
            "clusters": [{"name": "test", "cluster": {"server": format!("http://{}", server.address)}}],
        });
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        Self { state, kubeconfig, _server: server }
    }

    pub fn kubeconfig(&self) -> &str {
        self.kubeconfig.path().to_str().unwrap()
    }

    /// `path` is `KIND/NAMESPACE/NAME`.
    pub fn put(&self, path: &str, mut object: Value) {
        let (place, mut state) = (place(path), self.state.lock().unwrap());
        object["metadata"]["namespace"] = place[1].clone().into();
        object["metadata"]["name"] = place[2].clone().into();
        state.objects.insert(place.clone(), object.clone());
        state.record(place, "MODIFIED", object);
    }

    pub fn get(&self, path: &str) -> Value {
        self.state.lock().unwrap().objects[&place(path)].clone()
    }

    pub fn delete(&self, path: &str) {
        let mut state = self.state.lock().unwrap();
        let object = state.objects.remove(&place(path)).unwrap();
        state.record(place(path), "DELETED", object);
    }

    /// Deletes it with no event, and tells the watches that they are too far behind.
    pub fn delete_unseen(&self, path: &str) {
        let mut state = self.state.lock().unwrap();
        state.objects.remove(&place(path)).unwrap();
        let event = json!({"type": "ERROR", "object": failure(410, "Expired")});
        state.watches.drain(..).for_each(|(_, watch)| _ = watch.send(event.clone()));
    }

    /// Refuses a kind, or a namespace.
    pub fn forbid(&self, scope: Option<&'static str>) {
        self.state.lock().unwrap().forbidden = scope;
    }
}

fn place(path: &str) -> Place {
    Vec::from_iter(path.split('/').map(String::from)).try_into().unwrap()
}

async fn answer(
    state: Arc<Mutex<State>>,
    request: Request<Incoming>,
) -> Result<Response<UnsyncBoxBody<Bytes, Infallible>>, http::Error> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.unwrap().to_bytes();
    let whole = |code: u16, value: Value| {
        Response::builder().status(code).body(Full::from(value.to_string()).boxed_unsync())
    };
    let (rest, kind) = head.uri.path().rsplit_once('/').unwrap();
    let scope = [kind, rest.split_once("/namespaces/").unwrap_or_default().1].map(String::from);
    let (query, mut state) = (head.uri.query().unwrap_or_default(), state.lock().unwrap());
    if scope.iter().any(|part| state.forbidden == Some(part)) {
        return whole(403, failure(403, "Forbidden"));
    }
    if head.method == Method::POST {
        let object: Value = serde_json::from_slice(&body).unwrap();
        let place = [kind, &scope[1], object["metadata"]["name"].as_str().unwrap()].map(String::from);
        return match state.objects.contains_key(&place) {
            true => whole(409, failure(409, "AlreadyExists")),
            false => whole(201, state.objects.entry(place).or_insert(object).clone()),
        };
    }
    if !query.contains("watch=true") {
        let items = Vec::from_iter(
            state.objects.iter().filter(|(place, _)| covers(&scope, place)).map(|(_, item)| item),
        );
        return whole(
            200,
            json!({"metadata": {"resourceVersion": state.log.len().to_string()}, "items": items}),
        );
    }
    let since: usize =
        query.split('&').find_map(|pair| pair.strip_prefix("resourceVersion=")).unwrap().parse().unwrap();
    let missed =
        state.log[since..].iter().filter(|(place, _)| covers(&scope, place)).map(|(_, event)| event.clone());
    let (missed, (sender, events)) = (Vec::from_iter(missed), mpsc::unbounded_channel());
    state.watches.push((scope, sender));
    let lines = stream::iter(missed).chain(UnboundedReceiverStream::new(events));
    Response::builder()
        .body(StreamBody::new(lines.map(|event| Ok(Frame::data(format!("{event}\n").into())))).boxed_unsync())
}
