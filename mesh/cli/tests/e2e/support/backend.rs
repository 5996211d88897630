//! A default tonic server in the test's own process, which can be watched and told to misbehave.

use std::{
    net::SocketAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::{sync::oneshot, time::sleep};
use tokio_util::task::AbortOnDropHandle;
use tonic::{
    Code, Request, Response, Status, Streaming,
    codegen::BoxStream,
    service::Routes,
    transport::{
        Server,
        server::{Router, TcpIncoming},
    },
};
use tonic_health::server::{HealthReporter, health_reporter};
use tower::ServiceExt;
use weft_proto::demo::{
    echo_service_server::{EchoService, EchoServiceServer},
    *,
};

use super::{ANY_PORT, ECHO, ECHO_SERVICE, soon};

/// What a backend does with a unary call.
#[derive(Clone, Copy, Default)]
pub enum Mood {
    #[default]
    Answer,
    Fail(Code),
    Hang,
}

/// How to start a [`Backend`].
pub struct Script {
    pub version: String,
    pub address: SocketAddr,
    pub has_health: bool,
    pub has_v1_reflection: bool,
    pub has_v1alpha_reflection: bool,
    pub max_streams: Option<u32>,
    /// What reflection shows.
    pub descriptors: Vec<u8>,
    /// What reflection lists. Any method of these acts like `Echo`.
    pub services: Vec<String>,
}

impl Script {
    /// The echo service, with health and reflection.
    pub fn new(version: &str) -> Self {
        Self {
            version: version.to_owned(),
            address: ANY_PORT,
            has_health: true,
            has_v1_reflection: true,
            has_v1alpha_reflection: false,
            max_streams: None,
            descriptors: weft_proto::DESCRIPTORS.to_vec(),
            services: vec![ECHO_SERVICE.to_owned()],
        }
    }

    /// The services of these `.proto` files, given by name and text, in place of the echo service.
    pub fn offering(version: &str, files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            std::fs::write(folder.path().join(name), format!("syntax = \"proto3\";\n{text}")).unwrap();
        }
        let mut compiler = protox::Compiler::new([folder.path()]).unwrap();
        compiler.include_imports(true).open_files(files.iter().map(|(name, _)| name)).unwrap();
        let pool = compiler.descriptor_pool();
        let services = pool.services().map(|service| service.full_name().to_owned()).collect();
        Self { descriptors: compiler.encode_file_descriptor_set(), services, ..Self::new(version) }
    }

    /// For a test that serves it by other means.
    pub fn router(&self) -> Router {
        self.build().0
    }

    fn build(&self) -> (Router, Arc<State>, HealthReporter) {
        let state = Arc::new(State { version: self.version.clone(), ..State::default() });
        let echo = EchoServiceServer::new(Echo(state.clone()));
        let mut routes = Routes::new(echo.clone());
        for service in self.services.iter().filter(|service| *service != ECHO_SERVICE) {
            let as_echo = echo.clone().map_request(|mut request: http::Request<_>| {
                *request.uri_mut() = http::Uri::from_static(ECHO);
                request
            });
            routes =
                routes.into_axum_router().route_service(&format!("/{service}/{{method}}"), as_echo).into();
        }
        let reflection = || {
            let builder = tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(&self.descriptors);
            self.services.iter().fold(builder, |builder, service| builder.with_service_name(service))
        };
        let (reporter, health) = health_reporter();
        let router = Server::builder()
            .max_concurrent_streams(self.max_streams)
            .add_routes(routes)
            .add_optional_service(self.has_health.then_some(health))
            .add_optional_service(self.has_v1_reflection.then(|| reflection().build_v1().unwrap()))
            .add_optional_service(self.has_v1alpha_reflection.then(|| reflection().build_v1alpha().unwrap()));
        (router, state, reporter)
    }

    pub fn start(self) -> Backend {
        let (router, state, health) = self.build();
        let incoming = TcpIncoming::bind(self.address).unwrap().with_nodelay(Some(true));
        let (address, (stop, stopped)) = (incoming.local_addr().unwrap(), oneshot::channel());
        let server = router.serve_with_incoming_shutdown(incoming, async { _ = stopped.await });
        let server = AbortOnDropHandle::new(tokio::spawn(async { server.await.unwrap() }));
        Backend { address, health, state, stop, server }
    }
}

pub struct Backend {
    pub address: SocketAddr,
    pub health: HealthReporter,
    state: Arc<State>,
    stop: oneshot::Sender<()>,
    server: AbortOnDropHandle<()>,
}

impl Backend {
    pub fn start(version: &str) -> Self {
        Script::new(version).start()
    }

    pub fn version(&self) -> &str {
        &self.state.version
    }

    pub fn set(&self, mood: Mood) {
        *self.state.mood.lock().unwrap() = mood;
    }

    /// The calls that it has begun.
    pub fn calls(&self) -> usize {
        self.state.calls.load(Relaxed)
    }

    /// The calls that have neither ended nor been cancelled.
    pub fn in_flight(&self) -> usize {
        self.state.in_flight.load(Relaxed)
    }

    /// The bytes that its streams have been able to send.
    pub fn sent(&self) -> usize {
        self.state.sent.load(Relaxed)
    }

    /// Stops gracefully.
    pub async fn stop(self) {
        drop(self.stop);
        soon(self.server).await.unwrap();
    }
}

#[derive(Default)]
struct State {
    version: String,
    mood: Mutex<Mood>,
    calls: AtomicUsize,
    in_flight: AtomicUsize,
    sent: AtomicUsize,
}

struct Echo(Arc<State>);

struct InFlight(Arc<State>);

impl Echo {
    fn begin(&self) -> InFlight {
        self.0.calls.fetch_add(1, Relaxed);
        self.0.in_flight.fetch_add(1, Relaxed);
        InFlight(self.0.clone())
    }
}

impl InFlight {
    fn count_sent(&self, message: &str) {
        self.0.sent.fetch_add(message.len(), Relaxed);
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.in_flight.fetch_sub(1, Relaxed);
    }
}

async fn wait(time: Option<prost_types::Duration>) {
    if let Some(time) = time {
        sleep(Duration::try_from(time).unwrap()).await;
    }
}

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl EchoService for Echo {
    type RepeatStream = BoxStream<RepeatResponse>;
    type ChatStream = BoxStream<ChatResponse>;

    async fn echo(&self, request: Request<EchoRequest>) -> Reply<EchoResponse> {
        let (_call, mood) = (self.begin(), *self.0.mood.lock().unwrap());
        let (metadata, _, request) = request.into_parts();
        match mood {
            Mood::Answer => wait(request.delay).await,
            Mood::Fail(code) => return Err(Status::new(code, "told to fail")),
            Mood::Hang => std::future::pending().await,
        }
        let headers = metadata.into_headers();
        let joined = |name| {
            let values = headers.get_all(name).iter().map(|value| value.to_str().unwrap());
            values.collect::<Vec<_>>().join(", ")
        };
        let headers = headers.keys().map(|name| (name.to_string(), joined(name))).collect();
        Ok(Response::new(EchoResponse { message: request.message, version: self.0.version.clone(), headers }))
    }

    async fn repeat(&self, request: Request<RepeatRequest>) -> Reply<Self::RepeatStream> {
        let (call, RepeatRequest { message, count, interval, .. }) = (self.begin(), request.into_inner());
        let numbers = stream::iter(1..=count).then(move |number| async move {
            wait(interval).await;
            number
        });
        Ok(Response::new(Box::pin(numbers.map(move |number| {
            call.count_sent(&message);
            Ok(RepeatResponse { message: message.clone(), number })
        }))))
    }

    async fn collect(&self, request: Request<Streaming<CollectRequest>>) -> Reply<CollectResponse> {
        let (_call, mut requests, mut total) =
            (self.begin(), request.into_inner(), CollectResponse::default());
        while let Some(request) = requests.message().await? {
            total.messages += 1;
            total.bytes += request.message.len() as u64;
        }
        Ok(Response::new(total))
    }

    async fn chat(&self, request: Request<Streaming<ChatRequest>>) -> Reply<Self::ChatStream> {
        let call = self.begin();
        Ok(Response::new(Box::pin(request.into_inner().map_ok(move |ChatRequest { message }| {
            call.count_sent(&message);
            ChatResponse { message }
        }))))
    }
}
