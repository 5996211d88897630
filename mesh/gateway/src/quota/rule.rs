//! One quota of one route: which calls it counts, and under which key.

use std::{
    hash::{BuildHasher, Hasher},
    net::IpAddr,
    time::Duration,
};

use foldhash::quality::RandomState;
use http::{HeaderMap, HeaderName, HeaderValue};
use humantime::format_duration;
use sha2::{Digest, Sha256};
use weft_client::call::Call;
use weft_resilience::quota::{Quota, Standing};
use weft_server::Network;

use super::shared::Place;
use crate::{
    Identity,
    routing::{Probe, comparable, has_headers, has_method, keep_first_values, segments},
    settings::{KeyPart, QuotaSettings},
};

static LIMIT: HeaderName = HeaderName::from_static("x-ratelimit-limit");
static REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-remaining");
static RESET: HeaderName = HeaderName::from_static("x-ratelimit-reset");
static BUSY: HeaderName = HeaderName::from_static("x-ratelimit-busy");
static BUSY_REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-busy-remaining");

pub(super) struct Rule {
    pub(super) settings: QuotaSettings,
    pub(super) quota: Quota,
    /// Says which quota a call is over.
    pub(super) refusal: String,
    /// Starts its keys in Redis. The braces keep a route's keys in one slot of a cluster.
    prefix: String,
    seed: u64,
    limit_header: Option<HeaderValue>,
}

fn digest(hash: Sha256) -> String {
    hex::encode(&hash.finalize()[..16])
}

impl Rule {
    /// `twin` counts the route's earlier quotas with the same subject.
    pub(super) fn new(route: &str, settings: &QuotaSettings, twin: usize, hasher: &RandomState) -> Self {
        let prefix = format!(
            "weft:v1:quota:{{{route}}}:{}",
            digest(Sha256::new_with_prefix(format!("{twin}{}", settings.subject())))
        );
        let quota = settings.quota();
        let calls = quota.limit.map(|limit| format!("{limit} call{}", if limit == 1 { "" } else { "s" }));
        let limits = Vec::from_iter(
            calls.into_iter().chain(quota.busy.map(|busy| format!("{} busy", format_duration(busy)))),
        );
        Self {
            refusal: format!(
                "over the quota of this route: {} per {}",
                limits.join(" or "),
                format_duration(quota.per)
            ),
            settings: settings.clone(),
            quota,
            seed: hasher.hash_one(&prefix),
            prefix,
            limit_header: quota.limit.map(HeaderValue::from),
        }
    }

    pub(super) fn applies(&self, call: &Call, origin: IpAddr) -> bool {
        let (when, head) = (&self.settings.when, &call.head);
        let identity = || head.extensions.get::<Identity>();
        (when.origin.is_empty() || Network::any_holds(&when.origin, origin))
            && (when.user.is_empty() || identity().is_some_and(|identity| when.user.contains(&identity.user)))
            && (when.role.is_empty() || self.roles(call).next().is_some())
            && when.path.as_ref().is_none_or(|pattern| pattern.matches(head.uri.path()))
            && has_method(&when.method, Probe::of(head))
            && has_headers(&when.headers, Probe::of(head))
    }

    /// The caller's roles that `when` names, or all of them if it names none.
    fn roles<'a>(&'a self, call: &'a Call) -> impl Iterator<Item = &'a String> {
        let (wanted, identity) = (&self.settings.when.role, call.head.extensions.get::<Identity>());
        let roles = identity.into_iter().flat_map(|identity| &identity.roles);
        roles
            .filter(|role| wanted.is_empty() || wanted.iter().any(|wanted| wanted.eq_ignore_ascii_case(role)))
    }

    pub(super) fn keep_first_values(&self, headers: &mut HeaderMap) {
        let keyed = self
            .settings
            .by
            .iter()
            .filter_map(|part| if let KeyPart::Header(name) = part { Some(name) } else { None });
        keep_first_values(keyed.chain(self.settings.when.headers.keys()), headers);
    }

    /// Writes each piece with its length, so that no two keys run together the same.
    fn write_key(&self, call: &Call, origin: IpAddr, mut write: impl FnMut(&[u8])) {
        let mut piece = |bytes: &[u8]| {
            write(&(bytes.len() as u32).to_be_bytes());
            write(bytes);
        };
        for part in &self.settings.by {
            match part {
                KeyPart::User => piece(
                    call.head.extensions.get::<Identity>().map_or(b"", |identity| identity.user.as_bytes()),
                ),
                KeyPart::Origin => match Network::origin_of(origin) {
                    IpAddr::V4(address) => piece(&address.octets()),
                    IpAddr::V6(address) => piece(&address.octets()),
                },
                KeyPart::Method => piece(call.head.method.as_str().as_bytes()),
                KeyPart::Header(name) => {
                    piece(call.head.headers.get(&name.0).map_or(b"", HeaderValue::as_bytes))
                }
                KeyPart::Path => segments(&comparable(call.head.uri.path()))
                    .chain([""])
                    .for_each(|segment| piece(segment.as_bytes())),
                KeyPart::Role => {
                    let roles: std::collections::BTreeSet<_> =
                        self.roles(call).map(|role| role.to_lowercase()).collect();
                    roles.iter().map(String::as_bytes).chain([&b""[..]]).for_each(&mut piece);
                }
            }
        }
    }

    pub(super) fn key(&self, call: &Call, origin: IpAddr, hasher: &RandomState) -> u64 {
        let mut hash = hasher.build_hasher();
        hash.write_u64(self.seed);
        self.write_key(call, origin, |bytes| hash.write(bytes));
        hash.finish()
    }

    /// Hashed, since a key can be a secret, and of any length.
    pub(super) fn place(&self, call: &Call, origin: IpAddr) -> Place {
        let mut hash = Sha256::new();
        self.write_key(call, origin, |bytes| hash.update(bytes));
        Place(format!("{}:{}", self.prefix, digest(hash)), self.prefix.clone())
    }

    pub(super) fn report(&self, left: &Standing, headers: &mut HeaderMap) {
        let changing = |mut value: HeaderValue| {
            // It would only push useful entries out of the HPACK table.
            value.set_sensitive(true);
            value
        };
        let seconds = |time: Duration| HeaderValue::from(time.as_secs() + u64::from(time.subsec_nanos() > 0));
        if let Some(limit) = &self.limit_header {
            headers.insert(&LIMIT, limit.clone());
            headers.insert(&REMAINING, changing(left.calls.into()));
        }
        if let Some(busy) = self.quota.busy {
            headers.insert(&BUSY, seconds(busy));
            headers.insert(&BUSY_REMAINING, changing(seconds(left.busy.min(busy))));
        }
        headers.insert(&RESET, seconds(left.reset));
    }
}
