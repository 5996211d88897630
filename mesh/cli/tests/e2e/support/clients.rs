//! Callers on tonic's own channel, which shares no code with the gateway.

use std::{collections::BTreeMap, fmt::Debug, net::SocketAddr, time::Duration};

use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{
    Request, Status, Streaming,
    client::{Grpc, GrpcService},
    codegen::{Body, Bytes, StdError},
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, Endpoint},
};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tonic_prost::ProstCodec;
use tonic_types::StatusExt;
use weft_proto::{
    ErrorKind,
    demo::{echo_service_client::EchoServiceClient, *},
};

use super::{OTHER_ORIGIN, PATIENCE, eventually, soon};

pub const ECHO_SERVICE: &str = "demo.v1.EchoService";
pub const ECHO: &str = "/demo.v1.EchoService/Echo";
pub const REPEAT: &str = "/demo.v1.EchoService/Repeat";
pub const CHAT: &str = "/demo.v1.EchoService/Chat";

pub type Client = InterceptedService<Channel, Bearer>;
pub type EchoClient = EchoServiceClient<Channel>;

#[derive(Clone)]
pub struct Bearer(Option<String>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(token) = &self.0 {
            request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
        }
        Ok(request)
    }
}

pub fn endpoint(address: SocketAddr) -> Endpoint {
    Endpoint::from_shared(format!("http://{address}")).unwrap().timeout(PATIENCE)
}

/// Each channel has a connection of its own.
pub fn channel(address: SocketAddr) -> Channel {
    endpoint(address).connect_lazy()
}

pub fn with_token(address: SocketAddr, token: Option<&str>) -> Client {
    InterceptedService::new(channel(address), Bearer(token.map(str::to_owned)))
}

pub fn echo_client(address: SocketAddr) -> EchoClient {
    EchoServiceClient::new(channel(address))
}

/// A caller from [`OTHER_ORIGIN`].
pub fn other_echo_client(address: SocketAddr) -> EchoClient {
    EchoServiceClient::new(endpoint(address).local_address(Some(OTHER_ORIGIN)).connect_lazy())
}

pub fn hello() -> EchoRequest {
    EchoRequest { message: "hello".into(), ..EchoRequest::default() }
}

/// A request that is answered after `delay`.
pub fn slow(delay: Duration) -> EchoRequest {
    EchoRequest { delay: delay.try_into().ok(), ..hello() }
}

/// A request for a stream of large messages that never ends.
pub fn flood() -> RepeatRequest {
    RepeatRequest { message: "x".repeat(16 << 10), count: u32::MAX, ..RepeatRequest::default() }
}

/// A request for a stream of small messages that never ends.
pub fn trickle() -> RepeatRequest {
    RepeatRequest {
        count: u32::MAX,
        interval: Duration::from_millis(20).try_into().ok(),
        ..Default::default()
    }
}

/// Sends [`hello`] to any path, on a new connection.
pub async fn call(address: SocketAddr, path: &str) -> Result<EchoResponse, Status> {
    let mut grpc = Grpc::new(channel(address));
    grpc.ready().await.unwrap();
    Ok(grpc.unary(Request::new(hello()), path.parse().unwrap(), ProstCodec::default()).await?.into_inner())
}

/// Waits until the path has a route and an instance, and gives the version that answers.
pub async fn routed(address: SocketAddr, path: &str) -> String {
    eventually(&format!("{path} is routed"), async || call(address, path).await.is_ok()).await;
    call(address, path).await.unwrap().version
}

/// Waits until an instance of this version answers an echo.
pub async fn reaches(address: SocketAddr, version: &str) {
    let mut echo = echo_client(address);
    eventually(&format!("{version} gets calls"), async || {
        echo.echo(hello()).await.is_ok_and(|reply| reply.get_ref().version == version)
    })
    .await;
}

/// Makes calls one by one, all of which must succeed, and counts them by the version that answered.
pub async fn spread(address: SocketAddr, calls: usize) -> BTreeMap<String, usize> {
    let (mut echo, mut counts) = (echo_client(address), BTreeMap::new());
    for _ in 0..calls {
        *counts.entry(echo.echo(hello()).await.unwrap().into_inner().version).or_default() += 1;
    }
    counts
}

pub async fn is_serving(address: SocketAddr) -> bool {
    let reply = HealthClient::new(channel(address)).check(HealthCheckRequest::default()).await;
    reply.unwrap().get_ref().status() == ServingStatus::Serving
}

/// The kind of the error of Weft's own that a call must have ended in, with all that such an error carries.
#[track_caller]
pub fn error_kind<T: Debug>(result: Result<T, Status>) -> ErrorKind {
    let status = result.unwrap_err();
    let kind = ErrorKind::of(&status).unwrap_or_else(|| panic!("not Weft's own: {status:?}"));
    assert_eq!(status.get_details_error_info().unwrap().metadata["code"], kind.code());
    assert_ne!(status.get_details_request_info().unwrap().request_id, "", "{status:?}");
    kind
}

/// An open bidirectional stream.
pub struct Chat {
    requests: mpsc::UnboundedSender<ChatRequest>,
    replies: Streaming<ChatResponse>,
}

impl Chat {
    pub async fn open<T>(echo: &mut EchoServiceClient<T>) -> Self
    where
        T: GrpcService<tonic::body::Body, ResponseBody: Body<Data = Bytes, Error: Into<StdError> + Send>>,
        T::ResponseBody: Send + 'static,
    {
        let (requests, stream) = mpsc::unbounded_channel();
        let replies = soon(echo.chat(UnboundedReceiverStream::new(stream))).await.unwrap().into_inner();
        let mut chat = Self { requests, replies };
        chat.assert_alive().await;
        chat
    }

    /// One message goes there and back.
    pub async fn assert_alive(&mut self) {
        let message = fastrand::u64(..).to_string();
        self.requests.send(ChatRequest { message: message.clone() }).unwrap();
        assert_eq!(soon(self.replies.message()).await.unwrap().unwrap().message, message);
    }

    /// Waits for the error that ends it.
    pub async fn error(mut self) -> ErrorKind {
        error_kind(soon(self.replies.message()).await)
    }

    /// Half-closes it. It must end with OK.
    pub async fn finish(mut self) {
        drop(self.requests);
        assert_eq!(soon(self.replies.message()).await.unwrap(), None);
    }
}
