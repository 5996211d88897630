//! Calls in protobuf's JSON form, by the descriptors of the route's backends.

mod api;
mod failure;
#[cfg(test)]
mod fuzz;
mod paths;
mod printer;
mod reply;
mod request;
mod shallow;
mod template;

use std::{
    borrow::Cow,
    sync::{Arc, LazyLock},
};

use http::{HeaderMap, Method, Response, header, request::Parts};
use prost_reflect::MethodDescriptor;
use tokio::sync::Semaphore;
use weft_client::{
    call::{Call, Reply},
    schema::Schema,
};
use weft_proto::{Error, ErrorKind};
use weft_server::control::is_cross_site;

pub(crate) use self::{
    api::Api,
    paths::{Match, Paths},
};
use self::{api::Binding, reply::Writer, request::Request};
use super::upload;
use crate::{observe::Translation, routing::Route};

/// gRPC servers take no larger message by default.
const MAX_REQUEST_MIB: usize = 4;
/// Translating more than this would hold up the worker's other calls for milliseconds.
const HEAVY_BYTES: usize = 256 << 10;

/// A call to one method.
pub(super) struct JsonCall {
    schema: Arc<Schema>,
    /// The method's own, after the prefix that its route strips.
    path: String,
    prefix_length: usize,
    query: String,
    /// With the escaped values of its variables.
    binding: Option<(Arc<Binding>, Vec<String>)>,
    has_envelope: bool,
}

impl JsonCall {
    /// Nothing unless the route has a descriptor of the method at `path`.
    pub(super) fn new(route: &Route, path: &str, query: &str) -> Option<Self> {
        let (prefix, own) = route.filters.split_prefix(path);
        Some(Self {
            schema: route.schema_of(own.get(1..)?.split_once('/')?)?,
            path: path.to_owned(),
            prefix_length: prefix.len(),
            query: query.to_owned(),
            binding: None,
            has_envelope: route.has_envelope,
        })
    }

    /// Nothing unless its own descriptor has that binding.
    pub(super) fn bound_by(self, found: &Match<'_>) -> Option<Self> {
        let is_own = Api::of(&self.schema).declares(found.binding);
        is_own.then(|| Self { binding: Some((found.binding.clone(), found.values())), ..self })
    }

    pub(super) fn path(&self) -> &str {
        &self.path
    }

    fn method(&self) -> Result<MethodDescriptor, Error> {
        Api::method(&self.schema, &self.path[self.prefix_length..]).map_err(|cause| {
            ErrorKind::BackendFailed
                .because(format!("the backend's descriptors do not fit together: {cause}"))
        })
    }

    pub(super) async fn translate_request(&self, call: &mut Call) -> Result<(), Error> {
        let method = self.method()?;
        let (body, _charge) = upload::take(call, MAX_REQUEST_MIB).await?;
        let request = Request { method, binding: self.binding.clone(), query: self.query.clone() };
        let schema = self.schema.clone();
        let framed = aside_if_heavy(body.len(), move || {
            request
                .encode(&body, Api::of(&schema).printer(&request.method))
                .map_err(|cause| ErrorKind::BadRequest.because(cause))
        });
        upload::put(call, framed.await?);
        Ok(())
    }

    pub(super) async fn translate_reply(
        &self,
        call: &mut Call,
        response: Response<Reply>,
        translation: Option<Translation>,
    ) -> Response<Reply> {
        let writer = Writer {
            api: Api::of(&self.schema),
            method: self.method(),
            binding: self.binding.as_ref().map(|(binding, _)| binding.clone()),
            has_envelope: self.has_envelope,
            id: call.id.clone(),
            translation,
        };
        writer.translate(response, call.account()).await
    }
}

async fn aside_if_heavy<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    /// A message in memory can be many times its size on the wire.
    static TURNS: LazyLock<Semaphore> =
        LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)));
    if bytes < HEAVY_BYTES {
        return work();
    }
    let turn = TURNS.acquire().await;
    let result = tokio::task::spawn_blocking(move || (work(), turn).0).await;
    result.map_err(|error| ErrorKind::Internal.because(error.to_string()))?
}

/// In lower case, without parameters.
pub(super) fn media_type(headers: &HeaderMap) -> Option<Cow<'_, str>> {
    let text = headers.get(header::CONTENT_TYPE)?.to_str().unwrap_or_default().split(';').next()?.trim();
    Some(if text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        text.to_ascii_lowercase().into()
    } else {
        text.into()
    })
}

/// Refuses what any site's form, image or script can have a browser send without asking first.
pub(super) fn vet(head: &Parts, is_origin_listed: bool) -> Result<(), Error> {
    let is_json = |kind: &str| {
        matches!(kind, "application/json" | "application/x-ndjson" | "application/jsonl")
            || kind.starts_with("application/") && kind.ends_with("+json")
    };
    if head.headers.get(header::CONTENT_ENCODING).is_some_and(|coding| coding != "identity") {
        return Err(ErrorKind::NotGrpc.because("content-encoding: send the JSON without compression"));
    }
    match media_type(&head.headers) {
        Some(kind) if is_json(&kind) => Ok(()),
        Some(kind) if head.method != Method::GET => {
            Err(ErrorKind::NotGrpc.because(format!("the content type is {kind:.60}: send application/json")))
        }
        _ if is_origin_listed
            || head.headers.contains_key(header::AUTHORIZATION)
            || !is_cross_site(&head.uri, &head.headers) =>
        {
            Ok(())
        }
        _ => {
            Err(ErrorKind::Forbidden
                .because("the request comes from another site, which is not in cors.origins"))
        }
    }
}
