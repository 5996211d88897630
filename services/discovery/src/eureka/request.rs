//! A request's headers and body.

use std::time::Duration;

use axum::{body::Body, extract::Request};
use http::{HeaderMap, HeaderName, header};
use serde_json::Value;
use weft_proto::{Error, ErrorKind};
use weft_server::control::is_cross_site;

use super::xml;

const MAX_BODY_BYTES: usize = 64 * 1024;
const BODY_TIME: Duration = Duration::from_secs(30);
/// What a page can send to another site without asking it first.
const FORMS: [&str; 3] = ["application/x-www-form-urlencoded", "multipart/form-data", "text/plain"];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Format {
    Json,
    Xml,
}

/// How a reply is written.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Encoding {
    pub(super) format: Format,
    pub(super) is_gzip: bool,
}

impl Format {
    pub(super) fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Xml => "application/xml",
        }
    }
}

impl Encoding {
    pub(super) fn wanted(headers: &HeaderMap) -> Self {
        // py_eureka_client accepts anything, and reads only XML.
        let format = if accepts(headers, header::ACCEPT, "json") { Format::Json } else { Format::Xml };
        Self { format, is_gzip: accepts(headers, header::ACCEPT_ENCODING, "gzip") }
    }
}

fn accepts(headers: &HeaderMap, name: HeaderName, ending: &str) -> bool {
    let choices = headers.get_all(name).iter().flat_map(|value| value.to_str());
    choices.flat_map(|value| value.split(',')).map(str::to_ascii_lowercase).any(|choice| {
        let mut parts = choice.split(';').map(str::trim);
        parts.next().is_some_and(|name| name.ends_with(ending))
            && !parts.any(|part| part.strip_prefix("q=").is_some_and(|weight| weight.parse() == Ok(0.0_f32)))
    })
}

fn content_type(headers: &HeaderMap) -> String {
    let value = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    value.and_then(|value| value.split(';').next()).unwrap_or_default().trim().to_ascii_lowercase()
}

/// A browser resends a Basic password unasked, so here a token does not prove that its holder is asking.
pub(super) fn refuse_pages(request: &Request) -> Result<(), Error> {
    if is_cross_site(request.uri(), request.headers()) {
        return Err(ErrorKind::Forbidden.because("Eureka's API does not answer pages from other sites"));
    }
    if !request.method().is_safe() && FORMS.contains(&&*content_type(request.headers())) {
        return Err(ErrorKind::BadRequest.because(
            "content-type: a form cannot change anything; use application/json or application/xml",
        ));
    }
    Ok(())
}

/// The body in the shape of Eureka's JSON, also if it came as XML.
pub(super) async fn document(headers: &HeaderMap, body: Body) -> Result<Value, Error> {
    let bad = |cause: String| ErrorKind::BadRequest.because(cause);
    let format = match content_type(headers).rsplit(['/', '+']).next() {
        Some("json") => Format::Json,
        Some("xml") => Format::Xml,
        _ => return Err(bad("content-type: expected application/json or application/xml".to_owned())),
    };
    let bytes = tokio::time::timeout(BODY_TIME, axum::body::to_bytes(body, MAX_BODY_BYTES)).await;
    let bytes = bytes.ok().and_then(Result::ok);
    let bytes = bytes
        .ok_or_else(|| bad(format!("the body broke off, or has more than {} KiB", MAX_BODY_BYTES >> 10)))?;
    let text = str::from_utf8(&bytes).map_err(|_| bad("the body is not UTF-8".to_owned()))?;
    match format {
        Format::Json => serde_json::from_str(text).map_err(|error| bad(format!("malformed JSON: {error}"))),
        Format::Xml => xml::parse(text).map_err(|error| bad(format!("malformed XML: {error}"))),
    }
}
