//! Asks one backend what it offers.

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;
use tonic::{Code, Request, Status, client::Grpc};
use tonic_prost::ProstCodec;
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, ServerReflectionResponse, server_reflection_request::MessageRequest,
    server_reflection_response::MessageResponse,
};
use weft_proto::is_reserved_grpc_service;

use super::{File, METHOD, Schema, V1, V1_ALPHA};
use crate::Channel;

const MAX_SERVICES: usize = 1000;
const MAX_FILES: usize = 4000;
const MAX_BYTES: usize = 16 << 20;

struct Session {
    grpc: Grpc<Channel>,
    version: &'static str,
    files: BTreeMap<String, File>,
    bytes: usize,
}

/// A backend without reflection gives UNIMPLEMENTED.
pub async fn learn(channel: Channel) -> Result<Schema, Status> {
    let grpc = Grpc::new(channel).max_decoding_message_size(MAX_BYTES);
    let mut session = Session { grpc, version: V1, files: BTreeMap::new(), bytes: 0 };
    let listed = match session.list().await {
        Err(status) if status.code() == Code::Unimplemented => {
            session.version = V1_ALPHA;
            session.list().await
        }
        listed => listed,
    }?;
    for service in &listed {
        session.fetch(MessageRequest::FileContainingSymbol(service.clone())).await?;
    }
    // Some servers send a file without its imports.
    let mut asked = BTreeSet::new();
    loop {
        let imports = session.files.values().flat_map(|file| &file.dependencies);
        let missing = imports.filter(|name| !session.files.contains_key(*name) && !asked.contains(*name));
        let missing: BTreeSet<_> = missing.cloned().collect();
        if missing.is_empty() {
            return Ok(Schema::new(session.files, |service| listed.contains(service)));
        }
        for name in missing {
            session.fetch(MessageRequest::FileByFilename(name.clone())).await?;
            asked.insert(name);
        }
    }
}

fn is_service_name(name: &str) -> bool {
    (1..=255).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._".contains(&byte))
}

impl Session {
    /// Each question has a stream of its own, since some servers end theirs at the first miss.
    async fn ask(&mut self, question: MessageRequest) -> Result<MessageResponse, Status> {
        let path =
            format!("/{}/{METHOD}", self.version).try_into().map_err(|_| Status::internal("bad path"))?;
        let request =
            Request::new(ServerReflectionRequest { host: String::new(), message_request: Some(question) });
        let codec = ProstCodec::<_, ServerReflectionResponse>::default();
        let mut replies = self.grpc.server_streaming(request, path, codec).await?.into_inner();
        let reply = replies.message().await?.and_then(|reply| reply.message_response);
        // Reading to the end spares the backend a reset.
        replies.message().await?;
        match reply.ok_or_else(|| Status::internal("an empty reflection reply"))? {
            MessageResponse::ErrorResponse(error) => {
                Err(Status::new(error.error_code.into(), error.error_message))
            }
            reply => Ok(reply),
        }
    }

    async fn list(&mut self) -> Result<BTreeSet<String>, Status> {
        let MessageResponse::ListServicesResponse(list) =
            self.ask(MessageRequest::ListServices("*".into())).await?
        else {
            return Err(Status::internal("the reflection reply is not a list"));
        };
        if list.service.len() > MAX_SERVICES {
            return Err(Status::resource_exhausted(format!("it lists more than {MAX_SERVICES} services")));
        }
        let names = list.service.into_iter().map(|service| service.name);
        Ok(names.filter(|name| is_service_name(name) && !is_reserved_grpc_service(name)).collect())
    }

    async fn fetch(&mut self, question: MessageRequest) -> Result<(), Status> {
        let encoded = match self.ask(question).await {
            Ok(MessageResponse::FileDescriptorResponse(reply)) => reply.file_descriptor_proto,
            Err(status) if status.code() != Code::NotFound => return Err(status),
            _ => return Ok(()),
        };
        for bytes in encoded {
            let file = File::decode(&*bytes)
                .map_err(|error| Status::internal(format!("a broken descriptor: {error}")))?;
            if self.files.insert(file.name.clone(), file).is_none() {
                self.bytes += bytes.len();
            }
            if self.files.len() > MAX_FILES || self.bytes > MAX_BYTES {
                return Err(Status::resource_exhausted(format!(
                    "its descriptors exceed {MAX_FILES} files or 16 MiB"
                )));
            }
        }
        Ok(())
    }
}
