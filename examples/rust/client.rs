//! Serves a tonic service in the mesh, and calls it by name.
//!
//! Start `weft up`, then run `cargo run --example client`.

use std::{error::Error, time::Duration};

use tokio::{net::TcpListener, sync::oneshot};
use tonic::{Code, Request, Response, Status, Streaming, codegen::BoxStream, transport::Server};
use weft_client::{Mesh, Registration};
use weft_proto::demo::{
    echo_service_client::EchoServiceClient,
    echo_service_server::{EchoService, EchoServiceServer},
    *,
};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    println!("{}", greet(&Mesh::from_env()?).await?);
    Ok(())
}

pub(crate) async fn greet(mesh: &Mesh) -> Result<String, Box<dyn Error>> {
    let (stop, stopped) = oneshot::channel::<()>();

    // The server is registered for as long as it serves.
    let router = Server::builder().add_service(EchoServiceServer::new(Greeter));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let server = mesh.serve(Registration::new("greeter"), router, listener, async { _ = stopped.await });

    // The client knows only the name. Its calls are balanced over all instances that have it.
    let mut greeter = EchoServiceClient::new(mesh.channel("greeter")?);
    let client = async move {
        let request = EchoRequest { message: "mesh".into(), ..Default::default() };
        let mut reply = greeter.echo(request.clone()).await;
        // An instance gets calls once it has passed its first health check.
        for _ in 0..50 {
            if reply.as_ref().is_err_and(|status| status.code() == Code::Unavailable) {
                tokio::time::sleep(Duration::from_millis(100)).await;
                reply = greeter.echo(request.clone()).await;
            }
        }
        drop(stop);
        reply
    };

    let (served, reply) = tokio::join!(server, client);
    served?;
    Ok(reply?.into_inner().message)
}

/// An ordinary tonic service, which knows nothing of the mesh.
struct Greeter;

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl EchoService for Greeter {
    type RepeatStream = BoxStream<RepeatResponse>;
    type ChatStream = BoxStream<ChatResponse>;

    async fn echo(&self, request: Request<EchoRequest>) -> Reply<EchoResponse> {
        let message = format!("Hello, {}!", request.into_inner().message);
        Ok(Response::new(EchoResponse { message, ..Default::default() }))
    }

    async fn repeat(&self, _: Request<RepeatRequest>) -> Reply<Self::RepeatStream> {
        Err(Status::unimplemented("it only greets"))
    }

    async fn collect(&self, _: Request<Streaming<CollectRequest>>) -> Reply<CollectResponse> {
        Err(Status::unimplemented("it only greets"))
    }

    async fn chat(&self, _: Request<Streaming<ChatRequest>>) -> Reply<Self::ChatStream> {
        Err(Status::unimplemented("it only greets"))
    }
}
