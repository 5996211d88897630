//! Lets a Rust program add its own steps to the way of every call.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::Response;
use weft_client::call::{Call, Reply};
use weft_proto::Error;

use crate::pipeline::Passage;

/// Who is calling. A route's `auth` or a stage puts it in the request's extensions, where quotas find it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// The user's name.
    pub user: String,
    /// Their roles.
    pub roles: Vec<String>,
}

/// A step of your own. It runs after routing and authentication and before quotas, and the first stage
/// is the outermost. It also sees the calls that those two refuse.
pub trait Stage: Send + Sync + 'static {
    /// Changes the call or refuses it.
    fn before(&self, _call: &mut Call) -> Result<(), Error> {
        Ok(())
    }

    /// Wraps the rest of the way, and may wait or answer by itself.
    fn around<'a>(&'a self, call: &'a mut Call, next: Next<'a>) -> BoxFuture<'a, Response<Reply>> {
        next.run(call)
    }

    /// Replaces an error of Weft's own, or of a stage, with another reply.
    fn on_error(&self, _call: &Call, _error: &Error) -> Option<Response<Reply>> {
        None
    }

    /// Changes the reply's head, whatever made it.
    fn after(&self, _call: &Call, _response: &mut Response<Reply>) {}
}

/// The rest of the way.
pub struct Next<'a> {
    pub(crate) stages: &'a [Arc<dyn Stage>],
    pub(crate) passage: &'a Passage,
}

impl<'a> Next<'a> {
    /// Takes the call on. An error of Weft's own comes back as a reply with an [`Error`] in its extensions.
    pub fn run(self, call: &'a mut Call) -> BoxFuture<'a, Response<Reply>> {
        Box::pin(async move {
            let Some((stage, stages)) = self.stages.split_first() else {
                return self.passage.run(call).await;
            };
            let response = match stage.before(call) {
                Ok(()) => stage.around(call, Next { stages, passage: self.passage }).await,
                Err(error) => call.refuse(&error),
            };
            let mut response =
                response.extensions().get().and_then(|error| stage.on_error(call, error)).unwrap_or(response);
            stage.after(call, &mut response);
            response
        })
    }
}
