//! Reflection that answers every question with all its files. tonic's own drops custom options.

use futures_util::StreamExt;
use tonic::Status;
use tonic_reflection::pb::v1::{
    self as reflection, server_reflection_request::MessageRequest,
    server_reflection_response::MessageResponse,
};

#[derive(Clone)]
pub struct RawReflection {
    files: Vec<Vec<u8>>,
    service: String,
}

impl RawReflection {
    pub fn of(
        descriptors: &[u8],
        service: &str,
    ) -> reflection::server_reflection_server::ServerReflectionServer<Self> {
        let files = <weft_client::schema::FileSet as prost::Message>::decode(descriptors).unwrap().files;
        let files = files.iter().map(prost::Message::encode_to_vec).collect();
        reflection::server_reflection_server::ServerReflectionServer::new(Self {
            files,
            service: service.to_owned(),
        })
    }
}

#[tonic::async_trait]
impl reflection::server_reflection_server::ServerReflection for RawReflection {
    type ServerReflectionInfoStream = tonic::codegen::BoxStream<reflection::ServerReflectionResponse>;

    async fn server_reflection_info(
        &self,
        questions: tonic::Request<tonic::Streaming<reflection::ServerReflectionRequest>>,
    ) -> Result<tonic::Response<Self::ServerReflectionInfoStream>, Status> {
        let own = self.clone();
        let answers = questions.into_inner().map(move |question| {
            let answer = match question?.message_request {
                Some(MessageRequest::ListServices(_)) => {
                    MessageResponse::ListServicesResponse(reflection::ListServiceResponse {
                        service: vec![reflection::ServiceResponse { name: own.service.clone() }],
                    })
                }
                _ => MessageResponse::FileDescriptorResponse(reflection::FileDescriptorResponse {
                    file_descriptor_proto: own.files.clone(),
                }),
            };
            Ok(reflection::ServerReflectionResponse { message_response: Some(answer), ..Default::default() })
        });
        Ok(tonic::Response::new(answers.boxed()))
    }
}
