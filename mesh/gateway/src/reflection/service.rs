//! The gateway's reflection endpoint.

use std::{collections::HashSet, sync::Arc};

use arc_swap::ArcSwap;
use futures_util::{StreamExt, stream::BoxStream};
use tonic::{Code, Request, Response, Status, Streaming};
use tonic_reflection::pb::v1::{
    ErrorResponse, ExtensionNumberResponse, FileDescriptorResponse, ListServiceResponse,
    ServerReflectionRequest, ServerReflectionResponse, ServiceResponse,
    server_reflection_request::MessageRequest,
    server_reflection_response::MessageResponse,
    server_reflection_server::{ServerReflection, ServerReflectionServer},
};
use tower::ServiceExt;
use weft_client::schema::{METHOD, V1_ALPHA};
use weft_proto::ErrorKind;
use weft_server::control::{Access, Services};

use super::Catalog;
use crate::routing::Table;

const MAX_QUESTION_BYTES: usize = 8 * 1024;

struct Reflection(Arc<ArcSwap<Table>>);

/// Adds both versions of reflection.
pub(crate) fn serve(services: Services, table: Arc<ArcSwap<Table>>) -> Services {
    let v1 = ServerReflectionServer::new(Reflection(table)).max_decoding_message_size(MAX_QUESTION_BYTES);
    let v1_alpha = ServiceExt::<http::Request<tonic::body::Body>>::map_request(
        v1.clone(),
        |mut request: http::Request<_>| {
            *request.uri_mut() =
                http::Uri::from_static("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo");
            request
        },
    );
    let rules = &[(METHOD, Access::Anyone)];
    services.grpc(v1, rules).grpc_as(V1_ALPHA, v1_alpha, rules)
}

#[tonic::async_trait]
impl ServerReflection for Reflection {
    type ServerReflectionInfoStream = BoxStream<'static, Result<ServerReflectionResponse, Status>>;

    async fn server_reflection_info(
        &self,
        request: Request<Streaming<ServerReflectionRequest>>,
    ) -> Result<Response<Self::ServerReflectionInfoStream>, Status> {
        let state = (request.into_inner(), self.0.clone(), HashSet::new());
        let replies = futures_util::stream::try_unfold(state, async |(mut questions, tables, mut sent)| {
            let Some(question) = questions.message().await? else { return Ok(None) };
            let table = tables.load_full();
            if table.catalog.get().is_none() {
                // Merging thousands of files must not hold up a worker's calls.
                let table = table.clone();
                let built = tokio::task::spawn_blocking(move || _ = table.catalog()).await;
                built.map_err(|_| ErrorKind::Internal.because("cannot merge the descriptors"))?;
            }
            let answer = question
                .message_request
                .as_ref()
                .and_then(|request| answer(table.catalog(), request, &mut sent));
            let not_found =
                ErrorResponse { error_code: Code::NotFound.into(), error_message: "not found".to_owned() };
            let reply = ServerReflectionResponse {
                valid_host: question.host.clone(),
                original_request: Some(question),
                message_response: Some(answer.unwrap_or(MessageResponse::ErrorResponse(not_found))),
            };
            Ok(Some((reply, (questions, tables, sent))))
        });
        Ok(Response::new(replies.boxed()))
    }
}

fn answer(
    catalog: &Catalog,
    request: &MessageRequest,
    sent: &mut HashSet<String>,
) -> Option<MessageResponse> {
    let file = match request {
        MessageRequest::FileByFilename(name) => name,
        MessageRequest::FileContainingSymbol(symbol) => catalog.file_of_symbol(symbol)?,
        MessageRequest::FileContainingExtension(wanted) => {
            catalog.extensions_of(&wanted.containing_type)?.get(&wanted.extension_number)?
        }
        MessageRequest::AllExtensionNumbersOfType(message) => {
            catalog.file_of_symbol(message)?;
            let extension_number = catalog
                .extensions_of(message)
                .into_iter()
                .flat_map(|numbers| numbers.keys().copied())
                .collect();
            let numbers = ExtensionNumberResponse { base_type_name: message.clone(), extension_number };
            return Some(MessageResponse::AllExtensionNumbersResponse(numbers));
        }
        MessageRequest::ListServices(_) => {
            let service = catalog.services().map(|name| ServiceResponse { name: name.clone() }).collect();
            return Some(MessageResponse::ListServicesResponse(ListServiceResponse { service }));
        }
    };
    let file_descriptor_proto = catalog.with_imports(file, sent)?;
    Some(MessageResponse::FileDescriptorResponse(FileDescriptorResponse { file_descriptor_proto }))
}
