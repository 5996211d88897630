//! Which other sites' pages may call, and read the reply.

use std::sync::Arc;

use http::{HeaderMap, HeaderValue, Method, Response, StatusCode, header::*, request::Parts};
use serde::Deserialize;
use tonic::Code;
use weft_client::call::{Call, Reply};
use weft_proto::ErrorKind;
use weft_wire::Body;

use crate::{routing::matches_text, settings::values};

/// A route's `cors`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Written")]
pub(crate) struct Cors {
    origins: Arc<[String]>,
    credentials: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(deserialize_with = "values::list")]
    origins: Vec<String>,
    #[serde(default)]
    credentials: bool,
}

/// The verdict on one call.
pub(super) struct Permit {
    /// Nothing if it is not listed.
    origin: Option<HeaderValue>,
    credentials: bool,
}

impl TryFrom<Written> for Cors {
    type Error = String;

    fn try_from(Written { origins, credentials }: Written) -> Result<Self, String> {
        let tidy = |written: &String| {
            let origin = written.trim().trim_end_matches('/').to_ascii_lowercase();
            match origin.split_once("://") {
                None if origin == "*" && credentials => Err("credentials: not for every origin".to_owned()),
                None if origin == "*" => Ok(origin),
                // A star elsewhere would also match a stranger's name that ends or starts alike.
                Some((scheme, host)) if is_host(host.strip_prefix("*.").unwrap_or(host)) => {
                    // Browsers leave the usual port out.
                    let port = if scheme == "https" { ":443" } else { ":80" };
                    Ok(origin.strip_suffix(port).unwrap_or(&origin).to_owned())
                }
                _ => Err(format!(
                    "{written:?} is not an origin such as https://shop.example or https://*.shop.example"
                )),
            }
        };
        Ok(Self { origins: origins.iter().map(tidy).collect::<Result<_, _>>()?, credentials })
    }
}

fn is_host(text: &str) -> bool {
    let host = text.strip_suffix(":*").unwrap_or(text);
    !host.contains(['*', '@']) && host.parse::<http::uri::Authority>().is_ok()
}

impl Cors {
    pub(super) fn permit(&self, headers: &HeaderMap) -> Permit {
        let is_listed = |origin: &&HeaderValue| {
            self.origins.iter().any(|pattern| matches_text(pattern, origin.as_bytes().iter().copied()))
        };
        Permit { origin: headers.get(ORIGIN).filter(is_listed).cloned(), credentials: self.credentials }
    }
}

impl Permit {
    pub(super) fn is_granted(&self) -> bool {
        self.origin.is_some()
    }

    /// A backend's own verdict does not count beside the route's.
    pub(super) fn mark(&self, headers: &mut HeaderMap) {
        headers.remove(ACCESS_CONTROL_ALLOW_ORIGIN);
        headers.remove(ACCESS_CONTROL_ALLOW_CREDENTIALS);
        if let Some(origin) = &self.origin {
            // With credentials, browsers take `*` for a name.
            let names = Vec::from_iter(headers.keys().map(HeaderName::as_str)).join(",");
            headers.extend(names.parse().ok().map(|names| (ACCESS_CONTROL_EXPOSE_HEADERS, names)));
            headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
            headers.extend(
                self.credentials
                    .then(|| (ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true"))),
            );
        }
        headers.append(VARY, HeaderValue::from_static("origin"));
    }
}

/// The method that a browser asks about, if this is such a question.
pub(super) fn preflight_method(head: &Parts) -> Option<Method> {
    let asked =
        (head.method == Method::OPTIONS).then(|| head.headers.get(ACCESS_CONTROL_REQUEST_METHOD))??;
    Method::from_bytes(asked.as_bytes()).ok().filter(|_| head.headers.contains_key(ORIGIN))
}

pub(super) fn answer_preflight(permit: Option<&Permit>, call: &Call) -> Response<Reply> {
    if !permit.is_some_and(Permit::is_granted) {
        return call.refuse(&ErrorKind::Forbidden.because("this origin is not in the route's cors.origins"));
    }
    let mut response = Response::new(Reply::complete(Body::default(), Code::Ok));
    *response.status_mut() = StatusCode::NO_CONTENT;
    for (asked, allowed) in [
        (ACCESS_CONTROL_REQUEST_METHOD, ACCESS_CONTROL_ALLOW_METHODS),
        (ACCESS_CONTROL_REQUEST_HEADERS, ACCESS_CONTROL_ALLOW_HEADERS),
    ] {
        response.headers_mut().extend(call.head.headers.get(asked).map(|value| (allowed, value.clone())));
    }
    response.headers_mut().insert(ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600"));
    response
}
