//! What a call must have besides its path.

use std::collections::BTreeMap;

use http::HeaderMap;

use super::{Probe, matches_text};
use crate::settings::{Header, HttpMethod, RouteSettings};

pub(crate) struct Conditions {
    /// In lower case.
    hosts: Vec<String>,
    methods: Vec<HttpMethod>,
    headers: BTreeMap<Header, String>,
}

/// An empty list allows all.
pub(crate) fn has_method(methods: &[HttpMethod], probe: Probe<'_>) -> bool {
    methods.is_empty() || methods.iter().any(|method| method.0 == probe.method)
}

pub(crate) fn has_headers(wanted: &BTreeMap<Header, String>, probe: Probe<'_>) -> bool {
    let has = |name: &Header, pattern| {
        probe.header(&name.0).is_some_and(|value| matches_text(pattern, value.as_bytes().iter().copied()))
    };
    wanted.iter().all(|(name, pattern)| has(name, pattern))
}

/// A caller could otherwise be judged by one value of a header and served by another.
pub(crate) fn keep_first_values<'a>(names: impl Iterator<Item = &'a Header>, headers: &mut HeaderMap) {
    if headers.len() > headers.keys_len() {
        for Header(name) in names {
            if let Some(first) = headers.get(name).cloned() {
                headers.insert(name, first);
            }
        }
    }
}

impl Conditions {
    pub(crate) fn new(route: &RouteSettings) -> Self {
        let hosts =
            route.host.iter().map(|host| host.trim().trim_end_matches('.').to_ascii_lowercase()).collect();
        Self { hosts, methods: route.methods.clone(), headers: route.headers.clone() }
    }

    /// The key of the first condition that does not hold.
    pub(super) fn unmet(&self, probe: Probe<'_>) -> Option<&'static str> {
        let host = || {
            probe
                .uri
                .host()
                .unwrap_or_default()
                .trim_end_matches('.')
                .bytes()
                .map(|byte| byte.to_ascii_lowercase())
        };
        if !self.hosts.is_empty() && !self.hosts.iter().any(|pattern| matches_text(pattern, host())) {
            Some("host")
        } else if !has_method(&self.methods, probe) {
            Some("methods")
        } else {
            (!probe.is_preflight && !has_headers(&self.headers, probe)).then_some("headers")
        }
    }

    /// Without the headers' values, which can be secrets.
    pub(crate) fn describe(&self) -> impl Iterator<Item = String> {
        let hosts = self.hosts.iter().map(|host| format!("host={host}"));
        let methods = self.methods.iter().map(|method| method.0.to_string());
        methods.chain(hosts).chain(self.headers.keys().map(|name| format!("header={}", name.0)))
    }
}
