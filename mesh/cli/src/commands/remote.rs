//! Calls to a running mesh, and their failures in words for a terminal.

use std::time::Duration;

use anyhow::anyhow;
use clap::Args;
use tonic::{Response, Status};
use weft_client::{DEFAULT_MESH, Mesh};
use weft_proto::ErrorKind;
use weft_tls::{ClientFiles, Connector};

const REQUEST_TIME: Duration = Duration::from_secs(15);

/// A running mesh.
#[derive(Args)]
pub(crate) struct Remote {
    /// Where the mesh listens: HOST:PORT or https://HOST:PORT, or several between commas
    #[arg(long, global = true, env = "WEFT_MESH", value_name = "ADDR", default_value = DEFAULT_MESH)]
    pub(super) mesh: String,
    /// Nothing means the files that the environment names.
    #[arg(skip)]
    tls: Option<Connector>,
}

/// A call that failed, with what to do about it.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Refused {
    kind: Option<ErrorKind>,
    message: String,
}

impl Remote {
    pub(crate) fn connect(&self) -> anyhow::Result<Mesh> {
        self.connect_with(&std::env::var("WEFT_TOKEN").unwrap_or_default())
    }

    pub(crate) fn connect_with(&self, token: &str) -> anyhow::Result<Mesh> {
        let tls = self.tls.clone().map_or_else(|| Connector::new(&ClientFiles::from_env()), Ok);
        let tls = tls.map_err(|cause| anyhow!("WEFT_TLS_CA, WEFT_TLS_CERT or WEFT_TLS_KEY: {cause}"))?;
        Ok(Mesh::at(&self.mesh).token(token).connector(tls).build()?)
    }

    pub(crate) fn is_named(&self) -> bool {
        self.mesh != DEFAULT_MESH
    }

    pub(crate) fn with_tls(&self, tls: &Connector) -> Self {
        Self { mesh: self.mesh.clone(), tls: Some(tls.clone()) }
    }

    /// Reads a whole list. `page` takes a page token, and gives the items with the next token.
    pub(super) async fn pages<T>(
        &self,
        mut page: impl AsyncFnMut(String) -> Result<Response<(Vec<T>, String)>, Status>,
    ) -> anyhow::Result<Vec<T>> {
        let (mut all, mut token) = (Vec::new(), String::new());
        loop {
            let items;
            (items, token) = self.ask(page(token)).await?;
            all.extend(items);
            if token.is_empty() {
                return Ok(all);
            }
        }
    }

    /// Waits for a call to the mesh.
    pub(super) async fn ask<T>(
        &self,
        call: impl Future<Output = Result<Response<T>, Status>>,
    ) -> anyhow::Result<T> {
        self.ask_waiting(Duration::ZERO, call).await
    }

    /// For a call that the mesh may hold for `wait`.
    pub(super) async fn ask_waiting<T>(
        &self,
        wait: Duration,
        call: impl Future<Output = Result<Response<T>, Status>>,
    ) -> anyhow::Result<T> {
        let reply = tokio::time::timeout(wait + REQUEST_TIME, call).await.map_err(|_| Refused {
            kind: Some(ErrorKind::TimedOut),
            message: format!(
                "the mesh at {} does not answer. Check its log, or name another with --mesh",
                self.mesh
            ),
        })?;
        Ok(reply.map_err(|status| Refused::new(&status, &self.mesh))?.into_inner())
    }
}

impl Refused {
    fn new(status: &Status, mesh: &str) -> Self {
        let (kind, cause) = (ErrorKind::of(status), status.message());
        let message = match kind {
            Some(ErrorKind::NoRoute) => {
                format!(
                    "the process at {mesh} does not run the role for this, or this is not its mesh port: name another with --mesh"
                )
            }
            Some(ErrorKind::BackendFailed) if cause.contains("TLS: ") => {
                format!(
                    "the mesh at {mesh}: {cause}. Check the address, WEFT_TLS_CA, WEFT_TLS_CERT and WEFT_TLS_KEY"
                )
            }
            Some(ErrorKind::BackendFailed) | None => format!(
                "no mesh answers at {mesh} ({cause}). Start one with `weft up`, or name it with --mesh \
                 (with https:// if it serves TLS)"
            ),
            Some(kind) => format!(
                "{cause} ({}){}",
                kind.code(),
                advice(kind).map(|text| format!(". {text}")).unwrap_or_default()
            ),
        };
        Self { kind, message }
    }

    pub(crate) fn kind_of(error: &anyhow::Error) -> Option<ErrorKind> {
        error.downcast_ref::<Self>()?.kind
    }
}

/// For the kinds whose own message cannot know the remedy.
fn advice(kind: ErrorKind) -> Option<&'static str> {
    Some(match kind {
        ErrorKind::Unauthenticated => {
            "An admin makes a token with `weft tokens create NAME`, and it goes in WEFT_TOKEN"
        }
        ErrorKind::Forbidden => "Put a token that may in WEFT_TOKEN; `weft tokens list` shows their kinds",
        ErrorKind::Conflict => "Look at the present state, and try again",
        ErrorKind::JobReserved => "Wait for the consumer, or cancel it with --force",
        ErrorKind::JobDead => "See `weft queue dead TOPIC`",
        ErrorKind::NotReady | ErrorKind::OutOfCapacity => "Try again in a moment",
        ErrorKind::StoreFailed | ErrorKind::Internal => "The mesh's log has the cause",
        ErrorKind::SourceFailed | ErrorKind::ConfigBroken => "See `weft config status`",
        ErrorKind::CannotDecrypt => "See `weft keys`",
        _ => return None,
    })
}
