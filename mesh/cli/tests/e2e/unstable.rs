//! Backends that fail on request, and a gateway in front of one, for the tests of resilience.

use std::{
    collections::VecDeque,
    future::poll_fn,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use h2::{Reason, RecvStream, server::SendResponse};
use http::{HeaderMap, Request};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::support::*;

/// Idempotent in [`shop`].
pub const GET: &str = "/shop.Orders/Get";
/// Not idempotent.
pub const PLACE: &str = "/shop.Orders/Place";

/// A backend whose reflection shows [`GET`] and [`PLACE`].
pub fn shop(version: &str) -> Backend {
    let proto = "package shop; message M { string message = 1; string version = 2; } service Orders {
        rpc Get(M) returns (M) { option idempotency_level = IDEMPOTENT; } rpc Place(M) returns (M); }";
    Script::offering(version, &[("orders.proto", proto)]).start()
}

/// What an [`Unstable`] does with a call, once it has read the request.
#[derive(Clone, Copy, Debug)]
pub enum Act {
    Answer,
    AnswerAfter(Duration),
    /// In a reply that is only trailers.
    Fail(Code),
    /// In the trailers, after a message.
    FailLate(Code),
    /// UNAVAILABLE, with this `grpc-retry-pushback-ms`.
    PushBack(&'static str),
    Reset(Reason),
    Hang,
    /// Sends one message, then hangs.
    Stall,
}

pub const DOWN: Act = Act::Fail(Code::Unavailable);

#[derive(Clone)]
pub struct Arrival {
    pub at: Instant,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

#[derive(Default)]
struct Record {
    acts: VecDeque<Act>,
    arrivals: Vec<Arrival>,
    cancelled: usize,
}

/// A gRPC backend that follows a script. It has no reflection, so no method is known to be idempotent.
pub struct Unstable {
    pub address: SocketAddr,
    record: Arc<Mutex<Record>>,
    _task: AbortOnDropHandle<()>,
}

impl Unstable {
    pub async fn start() -> Self {
        let (mut backend, record) = (RawBackend::start().await, Arc::<Mutex<Record>>::default());
        let (address, shared) = (backend.address, record.clone());
        let task = tokio::spawn(async move {
            let mut calls = JoinSet::new();
            loop {
                let (request, respond) = backend.next().await;
                calls.spawn(perform(request, respond, shared.clone()));
            }
        });
        Self { address, record, _task: AbortOnDropHandle::new(task) }
    }

    /// One act a call, and the last for all that follow. It forgets the calls so far.
    pub fn will(&self, acts: &[Act]) {
        *self.record.lock().unwrap() = Record { acts: acts.iter().copied().collect(), ..Record::default() };
    }

    pub fn arrivals(&self) -> Vec<Arrival> {
        self.record.lock().unwrap().arrivals.clone()
    }

    pub fn calls(&self) -> usize {
        self.record.lock().unwrap().arrivals.len()
    }

    /// The times between one call and the next.
    pub fn gaps(&self) -> Vec<Duration> {
        self.arrivals().windows(2).map(|pair| pair[1].at - pair[0].at).collect()
    }

    pub async fn sees_calls(&self, count: usize) {
        eventually(&format!("{count} calls arrive"), async || self.calls() == count).await;
    }

    pub async fn sees_cancellations(&self, count: usize) {
        let cancelled = || self.record.lock().unwrap().cancelled;
        eventually(&format!("{count} calls are cancelled"), async || cancelled() == count).await;
    }

    /// As an instance that is serving at once.
    pub fn instance(&self, service: &str) -> Instance {
        let id = self.address.port().to_string();
        Instance { address: self.address.to_string(), ..unchecked(service, &id) }
    }
}

async fn perform(
    request: Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
    record: Arc<Mutex<Record>>,
) -> Option<()> {
    let (head, mut body) = request.into_parts();
    let body = read_data(&mut body).await.ok()?;
    let act = {
        let Record { acts, arrivals, .. } = &mut *record.lock().unwrap();
        arrivals.push(Arrival { at: Instant::now(), headers: head.headers, body });
        if acts.len() > 1 { acts.pop_front() } else { acts.front().copied() }.unwrap_or(Act::Answer)
    };
    let begin = |respond: &mut SendResponse<Bytes>| {
        let mut stream = respond.send_response(grpc_head(&[]), false).ok()?;
        stream.send_data(framed(&hello()), false).ok().map(|()| stream)
    };
    let end = |respond: &mut SendResponse<Bytes>, code: Code| {
        begin(respond)?.send_trailers(header_map(&[("grpc-status", &(code as i32).to_string())])).ok()
    };
    let reset = match act {
        Act::Answer => return end(&mut respond, Code::Ok),
        Act::AnswerAfter(time) => {
            sleep(time).await;
            return end(&mut respond, Code::Ok);
        }
        Act::FailLate(code) => return end(&mut respond, code),
        Act::Fail(code) => {
            let head = grpc_head(&[("grpc-status", &(code as i32).to_string())]);
            return respond.send_response(head, true).ok().map(drop);
        }
        Act::PushBack(time) => {
            let head = grpc_head(&[("grpc-status", "14"), ("grpc-retry-pushback-ms", time)]);
            return respond.send_response(head, true).ok().map(drop);
        }
        Act::Reset(reason) => {
            respond.send_reset(reason);
            return None;
        }
        Act::Hang => poll_fn(|cx| respond.poll_reset(cx)).await,
        Act::Stall => {
            let mut stream = begin(&mut respond)?;
            poll_fn(|cx| stream.poll_reset(cx)).await
        }
    };
    record.lock().unwrap().cancelled += usize::from(reset.ok()? == Reason::CANCEL);
    None
}

/// How a call ended: the kind of an error of Weft's own, such as `BreakerOpen`, or else the gRPC code.
pub fn ending(status: &Status) -> String {
    ErrorKind::of(status).map_or_else(|| format!("{:?}", status.code()), |kind| format!("{kind:?}"))
}

/// The [`ending`] of one call.
pub async fn ask(caller: &RawCaller, path: &str) -> String {
    ending(&caller.call(path, &[], &hello()).await.status())
}

/// Waits until a call has this [`ending`].
pub async fn comes_to(caller: &RawCaller, path: &str, expected: &str) {
    eventually(&format!("{path} ends in {expected}"), async || ask(caller, path).await == expected).await;
}

/// Changes the settings, and waits until they are in force.
pub async fn reload(weft: &mut Weft, yaml: &str) {
    let series = r#"weft_settings_reloads_total{result="ok"}"#;
    let before = weft.metric(series).await;
    weft.rewrite(yaml);
    eventually("the settings are reloaded", async || weft.metric(series).await > before).await;
}

/// Settings with one route, `shop`, that has these keys too.
pub fn shop_route(address: impl std::fmt::Display, keys: &str) -> String {
    format!("gateway: {{routes: [{{name: shop, match: /**, addresses: ['{address}'], {keys}}}]}}")
}

/// A caller, a gateway with a [`shop_route`], and an [`Unstable`].
pub struct Rig {
    pub caller: RawCaller,
    pub weft: Weft,
    pub backend: Unstable,
}

impl Rig {
    pub async fn start(keys: &str) -> Self {
        let backend = Unstable::start().await;
        let weft = Weft::up(&shop_route(backend.address, keys)).await;
        Self { caller: RawCaller::connect(weft.gateway).await, weft, backend }
    }

    pub async fn reload(&mut self, keys: &str) {
        reload(&mut self.weft, &shop_route(self.backend.address, keys)).await;
    }

    /// Makes calls one by one, each of which must have this [`ending`].
    pub async fn expect(&self, path: &str, calls: usize, expected: &str) {
        for number in 1..=calls {
            assert_eq!(ask(&self.caller, path).await, expected, "call {number} of {calls} to {path}");
        }
    }

    /// The [`ending`] of a call to a backend that follows `acts`, and the attempts that it saw.
    pub async fn play(&self, acts: &[Act]) -> (String, usize) {
        self.backend.will(acts);
        (ask(&self.caller, PLACE).await, self.backend.calls())
    }
}

/// A gateway with a [`shop_route`] to an HTTP/1.1 backend, where `/unstable/503` answers 503.
pub struct WebRig {
    pub weft: Weft,
    calls: Arc<Mutex<usize>>,
    _backend: TcpServer,
}

impl WebRig {
    pub async fn start(keys: &str) -> Self {
        let calls = Arc::new(Mutex::new(0));
        let counted = calls.clone();
        let backend = http_backend(move |request| {
            let status = request.uri().path().strip_prefix("/unstable/");
            *counted.lock().unwrap() += usize::from(status.is_some());
            (status.map_or(404, |status| status.parse().unwrap()), "from the backend".into())
        })
        .await;
        let weft = Weft::up(&shop_route(format!("http://{}", backend.address), keys)).await;
        Self { weft, calls, _backend: backend }
    }

    /// Asks for a status. Gives the one that came back, and the attempts that the backend saw.
    pub async fn play(&self, method: &str, status: u16) -> (u16, usize) {
        let mut stream = connect(self.weft.gateway).await;
        let request = format!(
            "{method} /unstable/{status} HTTP/1.1\r\nhost: a\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"
        );
        tokio::io::AsyncWriteExt::write_all(&mut stream, request.as_bytes()).await.unwrap();
        let reply = String::from_utf8(until_closed(&mut stream).await).unwrap();
        (reply.split(' ').nth(1).unwrap().parse().unwrap(), std::mem::take(&mut self.calls.lock().unwrap()))
    }
}
