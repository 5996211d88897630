//! The watch behind a [`super::Config`].

use std::{path::PathBuf, sync::Arc, time::Duration};

use tokio::time;
use tonic::{Code, Status, Streaming};
use weft_keys::Cipher;
use weft_proto::{
    ErrorKind,
    config::{WatchRequest, WatchResponse},
};

use super::{Current, Values, local_copy, typed};
use crate::{Error, Mesh, backoff::Backoff, error::silence};

/// Three of the watch's heartbeats.
const SILENCE: Duration = Duration::from_secs(15);
const FIRST_REPLY: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(50);

pub(super) type Convert<T> = Box<dyn Fn(&Values<'_>, &WatchResponse) -> Result<T, String> + Send + Sync>;

pub(super) type CheckChange<T> = Box<dyn Fn(&T, &T) -> Result<(), String> + Send + Sync>;

pub(super) struct Subscription<T> {
    pub(super) mesh: Mesh,
    pub(super) request: WatchRequest,
    pub(super) cipher: Option<Cipher>,
    pub(super) local_copy: Option<PathBuf>,
    pub(super) convert: Convert<T>,
    pub(super) check_change: Option<CheckChange<T>>,
    /// What `check_change` compares with.
    pub(super) held: Option<Arc<T>>,
}

/// The open call, if there is one.
pub(super) type Stream = Option<Streaming<WatchResponse>>;

impl<T> Subscription<T> {
    /// So that a restart does not let through a change that was refused.
    pub(super) fn recall_held(&mut self) {
        let path = self.local_copy.as_ref().filter(|_| self.check_change.is_some());
        let copy = path.and_then(|path| local_copy::load(path, &self.request).ok());
        self.held = copy.and_then(|message| self.read(&message).ok()).map(Arc::new);
    }

    /// Waits for a version other than the one held. After an error, the next call connects anew.
    pub(super) async fn next(&mut self, stream: &mut Stream) -> Result<Current<T>, Error> {
        let message = self.receive(stream).await.inspect_err(|_| *stream = None);
        let message = message.map_err(|status| Error::Config(Box::new(status)))?;
        match self.accept(&message) {
            Ok(current) => {
                self.save(message).await;
                // What could not follow the old settings may follow these, so the server must offer it again.
                if self.check_change.is_some() && !self.request.refused_version.is_empty() {
                    (self.request.refused_version, self.request.refusal, *stream) = Default::default();
                }
                Ok(current)
            }
            Err(cause) => {
                // The next request tells the server, and so the operator.
                (self.request.refused_version, self.request.refusal, *stream) =
                    (message.version, cause.clone(), None);
                Err(Error::InvalidConfig(cause))
            }
        }
    }

    /// Like [`Subscription::next`], but goes on until a version is good.
    pub(super) async fn next_good(&mut self, stream: &mut Stream) -> Current<T> {
        let (mut backoff, mut last_cause) = (Backoff::new(FIRST_PAUSE), String::new());
        loop {
            let cause = match self.next(stream).await {
                Ok(current) => return current,
                Err(error) => error.to_string(),
            };
            if std::mem::replace(&mut last_cause, cause) != last_cause {
                tracing::warn!(
                    application = self.request.application,
                    cause = last_cause,
                    "the config is not refreshed"
                );
            }
            backoff.wait().await;
        }
    }

    /// What to start from after the first try gave `error`. A caller that was turned away gets nothing.
    pub(super) fn fall_back(&mut self, error: &Error) -> Option<Current<T>> {
        let refusals = [Code::Unauthenticated, Code::PermissionDenied, Code::InvalidArgument];
        if matches!(error, Error::Config(status) if refusals.contains(&status.code())) {
            return None;
        }
        let path = self.local_copy.clone()?;
        let copy = local_copy::load(&path, &self.request).map_err(|fault| fault.to_string());
        let (current, path) = (copy.and_then(|message| self.accept(&message)), path.display());
        match &current {
            Ok(_) => tracing::warn!(%path, cause = %error, "starting from the local copy of the config"),
            Err(cause) => tracing::warn!(%path, cause, "cannot use the local copy of the config"),
        }
        current.ok()
    }

    async fn receive(&self, stream: &mut Stream) -> Result<WatchResponse, Status> {
        let silent = |_| Status::from(silence());
        // Versions have no order, so what a stale replica has at first may be older than the one held.
        let mut may_go_back = stream.is_none() && !self.request.held_version.is_empty();
        let stream = match stream {
            Some(stream) => stream,
            None => {
                let mut client = self.mesh.config_service();
                let reply = time::timeout(FIRST_REPLY, client.watch(self.request.clone())).await;
                stream.insert(reply.map_err(silent)??.into_inner())
            }
        };
        loop {
            let message = time::timeout(SILENCE, stream.message()).await.map_err(silent)??;
            let message = message.ok_or_else(|| ErrorKind::NotReady.because("the mesh ended the watch"))?;
            match message.version.is_empty() {
                true => may_go_back = false,
                false if may_go_back && message.stale => {
                    return Err(ErrorKind::NotReady.because("the replica has lost its database").into());
                }
                false => return Ok(message),
            }
        }
    }

    fn read(&self, message: &WatchResponse) -> Result<T, String> {
        let values = typed::finish(message, self.cipher.as_ref(), &self.request.application);
        (self.convert)(&values.map_err(|error| error.to_string())?, message)
    }

    fn accept(&mut self, message: &WatchResponse) -> Result<Current<T>, String> {
        let value = Arc::new(self.read(message)?);
        if let (Some(check), Some(held)) = (&self.check_change, &self.held) {
            check(held, &value)?;
        }
        self.held = Some(value.clone());
        self.request.held_version.clone_from(&message.version);
        Ok(Current { value, version: message.version.clone() })
    }

    async fn save(&self, message: WatchResponse) {
        let (Some(path), request) = (self.local_copy.clone(), self.request.clone()) else { return };
        let saving = tokio::task::spawn_blocking(move || {
            if let Err(error) = local_copy::save(&path, &request, message) {
                tracing::warn!(path = %path.display(), %error, "cannot write the local copy of the config");
            }
        });
        let _ = saving.await;
    }
}
