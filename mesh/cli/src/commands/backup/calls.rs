//! One client for the five backup services, which differ only in their names.

use futures_util::Stream;
use tonic::{Request, Response, Status, Streaming, client::Grpc, codegen::http::uri::PathAndQuery};
use tonic_prost::ProstCodec;
use weft_client::{Control, Mesh};
use weft_proto::backup::*;

type Reply<T> = Result<Response<T>, Status>;

pub(super) struct Calls {
    grpc: Grpc<Control>,
    part: Part,
}

impl Calls {
    pub(super) fn new(mesh: &Mesh, part: Part) -> Self {
        Self { grpc: Grpc::new(mesh.control()).max_decoding_message_size(Piece::MAX_BYTES), part }
    }

    pub(super) async fn export(mut self) -> Reply<Streaming<ExportResponse>> {
        let path = self.prepare("Export").await?;
        self.grpc.server_streaming(Request::new(ExportRequest {}), path, ProstCodec::default()).await
    }

    pub(super) async fn check_import(mut self, head: Head) -> Reply<CheckImportResponse> {
        let path = self.prepare("CheckImport").await?;
        self.grpc
            .unary(Request::new(CheckImportRequest { head: Some(head) }), path, ProstCodec::default())
            .await
    }

    pub(super) async fn import(
        mut self,
        requests: impl Stream<Item = ImportRequest> + Send + 'static,
    ) -> Reply<ImportResponse> {
        let path = self.prepare("Import").await?;
        self.grpc.client_streaming(Request::new(requests), path, ProstCodec::default()).await
    }

    async fn prepare(&mut self, method: &str) -> Result<PathAndQuery, Status> {
        let Ok(()) = self.grpc.ready().await;
        format!("/{}/{method}", self.part.service())
            .parse()
            .map_err(|error| Status::from_error(Box::new(error)))
    }
}
