//! A call as routing sees it, which can also be as another call would be seen.

use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri, header::CONTENT_TYPE, request::Parts};

static GRPC: HeaderValue = HeaderValue::from_static("application/grpc");

#[derive(Clone, Copy)]
pub(crate) struct Probe<'a> {
    pub(crate) path: &'a str,
    pub(crate) method: &'a Method,
    pub(crate) headers: &'a HeaderMap,
    pub(crate) uri: &'a Uri,
    is_translated: bool,
    /// A browser asks about a call without showing its headers.
    pub(super) is_preflight: bool,
}

impl<'a> Probe<'a> {
    pub(crate) fn of(head: &'a Parts) -> Self {
        let Parts { uri, method, headers, .. } = head;
        Self { path: uri.path(), method, headers, uri, is_translated: false, is_preflight: false }
    }

    /// The call that a browser asks about.
    pub(crate) fn preflight(head: &'a Parts, method: &'a Method) -> Self {
        Self { method, is_preflight: true, ..Self::of(head) }
    }

    /// The gRPC call that it would become.
    pub(crate) fn as_grpc(self, path: &'a str) -> Self {
        Self { path, method: &Method::POST, is_translated: true, ..self }
    }

    pub(crate) fn query(&self) -> &str {
        self.uri.query().unwrap_or_default()
    }

    /// Only a header's first value counts.
    pub(super) fn header(&self, name: &HeaderName) -> Option<&HeaderValue> {
        if self.is_translated && name == CONTENT_TYPE { Some(&GRPC) } else { self.headers.get(name) }
    }
}
