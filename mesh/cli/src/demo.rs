//! The echo service of `weft up --demo`.

use std::time::Duration;

use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use tonic::{
    Code, Request, Response, Status, Streaming,
    metadata::KeyAndValueRef,
    server::NamedService,
    transport::{Server, server::Router},
};
use weft_proto::demo::{
    echo_service_server::{EchoService, EchoServiceServer},
    *,
};

const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Its name in the registry.
pub(crate) const SERVICE: &str = "echo";
pub(crate) const GRPC_SERVICE: &str = EchoServiceServer::<Echo>::NAME;

struct Echo {
    version: String,
}

type Replies<T> = BoxStream<'static, Result<T, Status>>;

/// The service, with reflection and health.
pub(crate) fn router(version: &str) -> anyhow::Result<Router> {
    let reflection = tonic_reflection::server::Builder::configure()
        .register_encoded_file_descriptor_set(weft_proto::DESCRIPTORS)
        .with_service_name(GRPC_SERVICE);
    Ok(Server::builder()
        .trace_fn(weft_client::server_span)
        .add_service(EchoServiceServer::new(Echo { version: version.to_owned() }))
        .add_service(reflection.build_v1()?)
        .add_service(tonic_health::server::health_reporter().1))
}

async fn wait(time: Option<impl TryInto<Duration>>) {
    if let Some(Ok(time)) = time.map(TryInto::try_into) {
        tokio::time::sleep(time.min(LONGEST_WAIT)).await;
    }
}

fn failure(code: i32) -> Option<Status> {
    (code != 0).then(|| Status::new(Code::from(code), "failing on request"))
}

#[tonic::async_trait]
impl EchoService for Echo {
    type RepeatStream = Replies<RepeatResponse>;
    type ChatStream = Replies<ChatResponse>;

    async fn echo(&self, request: Request<EchoRequest>) -> Result<Response<EchoResponse>, Status> {
        let (metadata, _, request) = request.into_parts();
        if request.only_version.is_empty() || request.only_version == self.version {
            wait(request.delay).await;
            let is_due = request.fail_percent == 0 || fastrand::u32(..100) < request.fail_percent;
            failure(request.fail_with).filter(|_| is_due).map_or(Ok(()), Err)?;
        }
        let headers = metadata.iter().filter_map(|header| match header {
            KeyAndValueRef::Ascii(name, value) => Some((name.to_string(), value.to_str().ok()?.to_owned())),
            KeyAndValueRef::Binary(..) => None,
        });
        Ok(Response::new(EchoResponse {
            message: request.message,
            version: self.version.clone(),
            headers: headers.collect(),
        }))
    }

    async fn repeat(&self, request: Request<RepeatRequest>) -> Result<Response<Self::RepeatStream>, Status> {
        let RepeatRequest { message, count, interval, fail_with } = request.into_inner();
        let replies = stream::iter(1..=count).then(move |number| {
            let message = message.clone();
            async move {
                wait(interval).await;
                Ok(RepeatResponse { message, number })
            }
        });
        Ok(Response::new(replies.chain(stream::iter(failure(fail_with).map(Err))).boxed()))
    }

    async fn collect(
        &self,
        request: Request<Streaming<CollectRequest>>,
    ) -> Result<Response<CollectResponse>, Status> {
        let count = async |total: CollectResponse, request: CollectRequest| {
            Ok(CollectResponse {
                messages: total.messages + 1,
                bytes: total.bytes + request.message.len() as u64,
            })
        };
        request.into_inner().try_fold(CollectResponse::default(), count).await.map(Response::new)
    }

    async fn chat(
        &self,
        request: Request<Streaming<ChatRequest>>,
    ) -> Result<Response<Self::ChatStream>, Status> {
        Ok(Response::new(
            request.into_inner().map_ok(|request| ChatResponse { message: request.message }).boxed(),
        ))
    }
}
