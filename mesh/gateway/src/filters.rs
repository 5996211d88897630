//! What a route changes in a request and in its reply.

use std::{num::NonZeroU32, sync::Arc};

use http::{HeaderMap, HeaderName, HeaderValue, Response, Uri, header, uri::Authority};
use weft_client::call::{Call, Reply};
use weft_wire::Body;

use crate::{
    paced::Paced,
    settings::{HeaderEdits, Rules},
};

static FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
static FORWARDED_PREFIX: HeaderName = HeaderName::from_static("x-forwarded-prefix");

pub(crate) struct Filters {
    request: Edits,
    reply: Edits,
    host: Option<Authority>,
    /// How many segments to take off the path's start.
    strip: usize,
    /// As the pattern spells it. Backends build links from it, so a caller's `;` parameters stay out.
    prefix: Option<HeaderValue>,
    messages_per_second: Option<NonZeroU32>,
}

struct Edits {
    drop: Arc<[HeaderName]>,
    set: Vec<(HeaderName, HeaderValue)>,
}

impl Edits {
    fn new(own: Option<&HeaderEdits>, rules: &Rules<'_>) -> Self {
        let drop = rules
            .drop_headers
            .iter()
            .chain(own.into_iter().flat_map(|own| &own.drop))
            .map(|name| name.0.clone());
        let set =
            own.into_iter().flat_map(|own| &own.set).map(|(name, value)| (name.0.clone(), value.0.clone()));
        Self { drop: drop.collect(), set: set.collect() }
    }

    fn apply(&self, headers: &mut HeaderMap) {
        self.drop.iter().for_each(|name| drop(headers.remove(name)));
        self.set.iter().for_each(|(name, value)| drop(headers.insert(name, value.clone())));
    }
}

impl Filters {
    pub(crate) fn new(rules: &Rules<'_>, strip: &[&str]) -> Self {
        let mut request = Edits::new(rules.request_headers, rules);
        let host = request.set.extract_if(.., |(name, _)| *name == header::HOST).next();
        let host = host.and_then(|(_, host)| Authority::try_from(host.as_bytes()).ok());
        Self {
            request,
            reply: Edits::new(rules.reply_headers, rules),
            host,
            strip: strip.len(),
            prefix: format!("/{}", strip.join("/")).parse().ok().filter(|_| !strip.is_empty()),
            messages_per_second: rules.messages_per_second,
        }
    }

    pub(crate) fn on_request(&self, call: &mut Call) {
        if self.strip > 0 || self.host.is_some() {
            self.rewrite_uri(call);
        }
        self.request.apply(&mut call.head.headers);
        if let Some(rate) = self.messages_per_second.filter(|_| call.is_grpc) {
            call.wrap_body(|body, account| Body::new(Paced::new(body, rate, account)));
        }
    }

    pub(crate) fn on_reply(&self, response: &mut Response<Reply>) {
        self.reply.apply(response.headers_mut());
        if !self.reply.drop.is_empty() {
            response.body_mut().drop_trailers(self.reply.drop.clone());
        }
    }

    /// What is taken off a path, and what the backend gets.
    pub(crate) fn split_prefix<'a>(&self, path: &'a str) -> (&'a str, &'a str) {
        path.split_at(path.match_indices('/').nth(self.strip).map_or(path.len(), |(at, _)| at))
    }

    fn rewrite_uri(&self, call: &mut Call) {
        let uri = &call.head.uri;
        let (_, rest) = self.split_prefix(uri.path());
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        if let Some(prefix) = &self.prefix {
            call.head.headers.insert(&FORWARDED_PREFIX, prefix.clone());
        }
        // Otherwise the backend could not learn its public name. One that is there comes from a trusted proxy.
        if let Some(public) =
            self.host.as_ref().and_then(|_| HeaderValue::try_from(uri.authority()?.as_str()).ok())
        {
            call.head.headers.entry(&FORWARDED_HOST).or_insert(public);
        }
        let mut parts = uri.clone().into_parts();
        parts.path_and_query = format!("{}{query}", if rest.is_empty() { "/" } else { rest }).parse().ok();
        parts.authority = self.host.clone().or(parts.authority);
        if let Ok(uri) = Uri::from_parts(parts) {
            call.head.uri = uri;
        }
    }
}
