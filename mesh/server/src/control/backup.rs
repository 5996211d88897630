//! The gRPC face through which each role is backed up and restored.

use std::{sync::Arc, time::Duration};

use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::{sync::mpsc, time};
use tonic::{Request, Response, Status, Streaming};
use weft_proto::{
    Error, ErrorKind,
    backup::{piece::Kind, *},
};

use super::{Access, Caller, Services};

const RULES: &[(&str, Access)] =
    &[("Export", Access::ADMIN), ("CheckImport", Access::ADMIN), ("Import", Access::ADMIN)];
/// A snapshot keeps the database from cleaning up, so a reader that has stopped must not hold it for ever.
const SLOWEST_READER: Duration = Duration::from_secs(600);
/// An import holds up the role's writes.
const SLOWEST_SENDER: Duration = Duration::from_secs(30);

/// The pieces between a head and its tail. It ends in an error unless they all came.
pub type Batches = BoxStream<'static, Result<Piece, Error>>;

/// A role with a part in backups.
#[tonic::async_trait]
pub trait Role: Send + Sync + 'static {
    /// Its part.
    fn part(&self) -> Part;

    /// Sends the head and the batches, and says what they held.
    async fn export(&self, pieces: mpsc::Sender<Piece>) -> Result<Vec<Count>, Error>;

    /// How many migrations its data has had.
    async fn schema_version(&self) -> Result<u32, Error>;

    /// Fails if it cannot take this part, and otherwise counts what an import would lose.
    async fn check_import(&self, head: &Head, caller: &Caller) -> Result<Vec<Count>, Error>;

    /// Takes the batches in place of what it has.
    async fn import(&self, batches: Batches, caller: &Caller) -> Result<ImportResponse, Error>;
}

#[derive(Clone)]
struct Face(Arc<dyn Role>);

type Reply<T> = Result<Response<T>, Status>;
type Exported = BoxStream<'static, Result<ExportResponse, Status>>;

impl Face {
    fn start_export(&self, caller: &Caller) -> Exported {
        tracing::info!(part = self.0.part().name(), by = caller.name(), "making a backup");
        let (role, (replies, mut waiting)) = (self.0.clone(), mpsc::channel(1));
        // In a task, since nothing polls a stream whose reader has stopped.
        let task = tokio::spawn(async move {
            tokio::select! {
                result = export(&*role, &replies) => result,
                () = replies.closed() => Ok(()),
            }
        });
        let failure = stream::once(task).filter_map(async |ended| {
            ended.unwrap_or_else(|_| Err(ErrorKind::Internal.because("the export failed"))).err()
        });
        let pieces = stream::poll_fn(move |cx| waiting.poll_recv(cx));
        let replies = pieces.map(|piece| Ok(ExportResponse { piece: Some(piece) }));
        replies.chain(failure.map(|error| Err(error.into()))).boxed()
    }

    async fn in_the_way(&self, head: &Head, caller: &Caller) -> Result<Vec<Count>, Error> {
        if head.part() != self.0.part() {
            return Err(Piece::refusal(format_args!("this is not the part {}", self.0.part().name())));
        }
        let (needed, known) = (head.schema_version, self.0.schema_version().await?);
        if needed > known {
            return Err(ErrorKind::BadRequest.because(format!(
                "the backup has schema version {needed}, and this mesh only {known}: upgrade the mesh first"
            )));
        }
        let mut counts = self.0.check_import(head, caller).await?;
        counts.retain(|count| count.number > 0);
        Ok(counts)
    }

    async fn run_import(&self, request: Request<Streaming<ImportRequest>>) -> Result<ImportResponse, Error> {
        let (caller, mut requests) = (Caller::of(&request)?.clone(), request.into_inner());
        let ImportRequest { piece, replace } = next(&mut requests).await?;
        let Some(Kind::Head(head)) = piece.and_then(|piece| piece.kind) else {
            return Err(Piece::refusal("a part starts with its head"));
        };
        if let Some(count) = self.in_the_way(&head, &caller).await?.first().filter(|_| !replace) {
            return Err(ErrorKind::Conflict.because(format!("the mesh has {count}, which would be lost")));
        }
        let reply = self.0.import(batches(requests), &caller).await?;
        tracing::info!(part = head.part().name(), by = caller.name(), "restored a backup");
        Ok(reply)
    }
}

async fn export(role: &dyn Role, replies: &mpsc::Sender<Piece>) -> Result<(), Error> {
    let send = async |piece| {
        let sent = replies.send_timeout(piece, SLOWEST_READER).await;
        sent.map_err(|_| ErrorKind::TimedOut.because("the backup was not read for ten minutes"))
    };
    let (pieces, mut exported) = mpsc::channel::<Piece>(1);
    let forward = async {
        let mut entries = 0;
        while let Some(piece) = exported.recv().await {
            entries += piece.entries();
            send(piece).await?;
        }
        Ok(entries)
    };
    let (counts, entries) = tokio::try_join!(role.export(pieces), forward)?;
    send(Kind::Tail(Tail { entries, counts }).into()).await
}

/// A caller that hangs up looks like one that has finished, so only a tail ends the stream well.
async fn next(requests: &mut Streaming<ImportRequest>) -> Result<ImportRequest, Error> {
    let request = time::timeout(SLOWEST_SENDER, requests.message()).await;
    let request = request.map_err(|_| ErrorKind::TimedOut.because("no more of the backup came for 30 s"))?;
    request.map_err(|status| Error::from(&status))?.ok_or_else(|| Piece::refusal("it ends before its tail"))
}

fn batches(requests: Streaming<ImportRequest>) -> Batches {
    let step = async |(mut requests, entries): (Streaming<ImportRequest>, u64)| {
        let piece = next(&mut requests).await?.piece.unwrap_or_default();
        match &piece.kind {
            Some(Kind::Tail(tail)) if tail.entries == entries => Ok(None),
            Some(Kind::Tail(_)) => Err(Piece::refusal("entries are missing")),
            _ => {
                let entries = entries + piece.entries();
                Ok(Some((piece, (requests, entries))))
            }
        }
    };
    stream::try_unfold((requests, 0), step).boxed()
}

macro_rules! faces {
    ($($part:ident $module:ident $service:ident $server:ident,)*) => {
        $(
            #[tonic::async_trait]
            impl $module::$service for Face {
                type ExportStream = Exported;

                async fn export(&self, request: Request<ExportRequest>) -> Reply<Exported> {
                    Ok(Response::new(self.start_export(Caller::of(&request)?)))
                }

                async fn check_import(&self, request: Request<CheckImportRequest>) -> Reply<CheckImportResponse> {
                    let head = request.get_ref().head.clone().unwrap_or_default();
                    let in_the_way = self.in_the_way(&head, Caller::of(&request)?).await?;
                    Ok(Response::new(CheckImportResponse { in_the_way }))
                }

                async fn import(&self, request: Request<Streaming<ImportRequest>>) -> Reply<ImportResponse> {
                    Ok(Response::new(self.run_import(request).await?))
                }
            }
        )*

        impl Services {
            /// Adds the service that backs a role up, for admins.
            pub fn backup(self, role: impl Role) -> Self {
                let (part, face) = (role.part(), Face(Arc::new(role)));
                match part {
                    $(Part::$part => {
                        self.grpc($module::$server::new(face).max_decoding_message_size(Piece::MAX_BYTES), RULES)
                    })*
                    Part::Unspecified => self,
                }
            }
        }
    };
}

faces! {
    Discovery discovery_backup_service_server DiscoveryBackupService DiscoveryBackupServiceServer,
    Config config_backup_service_server ConfigBackupService ConfigBackupServiceServer,
    Users users_backup_service_server UsersBackupService UsersBackupServiceServer,
    Queue queue_backup_service_server QueueBackupService QueueBackupServiceServer,
    Tokens tokens_backup_service_server TokensBackupService TokensBackupServiceServer,
}
