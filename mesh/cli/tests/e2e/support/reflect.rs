//! A client of gRPC reflection.

use std::{collections::BTreeMap, net::SocketAddr};

use prost::Message;
use prost_reflect::DescriptorPool;
use prost_types::FileDescriptorProto;
use tonic::{Request, client::Grpc};
use tonic_prost::ProstCodec;
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, ServerReflectionResponse, server_reflection_request::MessageRequest,
    server_reflection_response::MessageResponse,
};

use super::{channel, eventually, soon};

/// An address, and `v1` or `v1alpha`. Their messages are the same on the wire.
#[derive(Clone, Copy, Debug)]
pub struct Reflection(SocketAddr, &'static str);

impl Reflection {
    pub fn v1(address: SocketAddr) -> Self {
        Self(address, "v1")
    }

    pub fn both(address: SocketAddr) -> [Self; 2] {
        [Self::v1(address), Self(address, "v1alpha")]
    }

    async fn ask(self, question: MessageRequest) -> MessageResponse {
        let path = format!("/grpc.reflection.{}.ServerReflection/ServerReflectionInfo", self.1);
        let request =
            Request::new(ServerReflectionRequest { host: String::new(), message_request: Some(question) });
        let (mut grpc, codec) =
            (Grpc::new(channel(self.0)), ProstCodec::<_, ServerReflectionResponse>::default());
        grpc.ready().await.unwrap();
        let mut replies =
            grpc.server_streaming(request, path.parse().unwrap(), codec).await.unwrap().into_inner();
        soon(replies.message()).await.unwrap().unwrap().message_response.unwrap()
    }

    async fn files(self, question: MessageRequest) -> Vec<FileDescriptorProto> {
        let MessageResponse::FileDescriptorResponse(reply) = self.ask(question).await else {
            return Vec::new();
        };
        reply.file_descriptor_proto.iter().map(|file| FileDescriptorProto::decode(&**file).unwrap()).collect()
    }

    /// Every service that it lists, sorted.
    pub async fn list(self) -> Vec<String> {
        let reply = self.ask(MessageRequest::ListServices(String::new())).await;
        let MessageResponse::ListServicesResponse(list) = reply else { panic!("not a list: {reply:?}") };
        let mut names: Vec<_> = list.service.into_iter().map(|service| service.name).collect();
        names.sort();
        names
    }

    /// Waits until it lists exactly these, besides health, reflection and `UserService`.
    pub async fn lists(self, services: &[&str]) {
        let is_plumbing = |name: &&String| {
            name.starts_with("grpc.health.")
                || name.starts_with("grpc.reflection.")
                || *name == "weft.user.v1.UserService"
        };
        eventually(&format!("reflection lists {services:?}"), async || {
            self.list().await.iter().filter(|name| !is_plumbing(name)).eq(services)
        })
        .await;
    }

    pub async fn knows(self, symbol: &str) -> bool {
        !self.files(MessageRequest::FileContainingSymbol(symbol.into())).await.is_empty()
    }

    /// Fetches and links all that it lists.
    pub async fn link(self) -> DescriptorPool {
        self.link_only(self.list().await).await
    }

    /// Keeps the first file of each name, as clients do.
    pub async fn link_only(self, symbols: Vec<String>) -> DescriptorPool {
        let mut questions: Vec<_> = symbols.into_iter().map(MessageRequest::FileContainingSymbol).collect();
        let mut known = BTreeMap::new();
        while let Some(question) = questions.pop() {
            let files = self.files(question.clone()).await;
            assert!(!files.is_empty(), "{self:?} has no answer to {question:?}");
            for file in files {
                known.entry(file.name().to_owned()).or_insert_with(|| {
                    questions.extend(file.dependency.iter().cloned().map(MessageRequest::FileByFilename));
                    file
                });
            }
        }
        let mut pool = DescriptorPool::new();
        pool.add_file_descriptor_protos(known.into_values()).unwrap();
        pool
    }
}
