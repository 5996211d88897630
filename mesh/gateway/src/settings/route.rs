//! A written route, and the defaults of all routes.

use std::{collections::BTreeMap, num::NonZeroU32, time::Duration};

use serde::Deserialize;
use weft_client::call::Policy;
use weft_proto::{
    ServiceName,
    discovery::{BreakerPolicy, BulkheadPolicy, RetryPolicy, ServicePolicy, TlsPolicy},
    parse_name, units,
};
use weft_server::Network;

use super::{
    Auth, QuotaSettings,
    values::{self, Descriptors, FixedAddress, GrpcCode, Header, HttpMethod, Value},
};
use crate::{routing::PathPattern, web::Cors};

const MAX_QUOTAS: usize = 32;
/// The protocols depend on these, and the gateway on the last two.
const FIXED_HEADERS: [&str; 9] = [
    "connection",
    "content-length",
    "keep-alive",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
    "x-forwarded-for",
    "x-request-id",
];

/// Adds the keys that a route and the defaults share. serde's `flatten` would let unknown keys through.
macro_rules! with_shared_keys {
    ($(#[$attribute:meta])* struct $name:ident { $($own:tt)* }) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub(crate) struct $name {
            $($own)*
            #[serde(default, deserialize_with = "units::policy_duration")]
            timeout: Option<prost_types::Duration>,
            #[serde(default, deserialize_with = "units::policy_duration")]
            connect_timeout: Option<prost_types::Duration>,
            #[serde(default, deserialize_with = "units::policy_duration")]
            idle_timeout: Option<prost_types::Duration>,
            #[serde(default)]
            split: BTreeMap<String, u32>,
            #[serde(default)]
            pin_header: String,
            #[serde(default, deserialize_with = "units::present_section")]
            breaker: Option<BreakerPolicy>,
            #[serde(default, deserialize_with = "units::present_section")]
            bulkhead: Option<BulkheadPolicy>,
            #[serde(default, deserialize_with = "units::present_section")]
            retry: Option<RetryPolicy>,
            #[serde(default, deserialize_with = "units::present_section")]
            tls: Option<TlsPolicy>,
            #[serde(default, deserialize_with = "values::present")]
            pub(crate) auth: Option<Auth>,
            #[serde(default, deserialize_with = "values::some_list")]
            roles: Option<Vec<String>>,
            drop_headers: Option<Vec<Header>>,
            request_headers: Option<HeaderEdits>,
            reply_headers: Option<HeaderEdits>,
            deny_origins: Option<Vec<Network>>,
            messages_per_second: Option<NonZeroU32>,
            quotas: Option<Vec<QuotaSettings>>,
            cors: Option<Cors>,
            envelope: Option<bool>,
        }

        impl $name {
            pub(crate) fn policy(&self) -> ServicePolicy {
                ServicePolicy {
                    timeout: self.timeout,
                    connect_timeout: self.connect_timeout,
                    idle_timeout: self.idle_timeout,
                    split: self.split.clone(),
                    pin_header: self.pin_header.clone(),
                    breaker: self.breaker,
                    bulkhead: self.bulkhead,
                    retry: self.retry.clone(),
                    tls: self.tls.clone(),
                }
            }

            /// The rules that it states itself.
            pub(crate) fn rules(&self) -> Rules<'_> {
                self.rules_over(Rules::default())
            }

            /// Its rules, with those that it leaves out taken from `base`.
            pub(crate) fn rules_over<'a>(&'a self, base: Rules<'a>) -> Rules<'a> {
                Rules {
                    auth: self.auth.as_ref().or(base.auth),
                    // An open route has no use for the default roles.
                    roles: self.roles.as_deref().unwrap_or(if self.auth == Some(Auth::None) { &[] } else { base.roles }),
                    drop_headers: self.drop_headers.as_deref().unwrap_or(base.drop_headers),
                    request_headers: self.request_headers.as_ref().or(base.request_headers),
                    reply_headers: self.reply_headers.as_ref().or(base.reply_headers),
                    deny_origins: self.deny_origins.as_deref().unwrap_or(base.deny_origins),
                    messages_per_second: self.messages_per_second.or(base.messages_per_second),
                    quotas: self.quotas.as_deref().unwrap_or(base.quotas),
                    cors: self.cors.as_ref().or(base.cors),
                    envelope: self.envelope.unwrap_or(base.envelope),
                }
            }

            pub(super) fn check_shared(&self) -> Result<(), String> {
                Policy::new(&self.policy())?;
                self.rules().check()
            }
        }
    };
}

with_shared_keys! {
    /// What holds for every route that does not say otherwise, learned ones too.
    #[derive(Default)]
    struct Defaults {}
}

with_shared_keys! {
    /// A written route.
    struct RouteSettings {
        pub(crate) name: String,
        #[serde(rename = "match")]
        pub(crate) pattern: PathPattern,
        #[serde(default, deserialize_with = "values::list")]
        pub(crate) host: Vec<String>,
        #[serde(default, deserialize_with = "values::list")]
        pub(crate) methods: Vec<HttpMethod>,
        #[serde(default, deserialize_with = "units::names")]
        pub(crate) headers: BTreeMap<Header, String>,
        #[serde(default, deserialize_with = "values::weights")]
        pub(crate) to: BTreeMap<ServiceName, u32>,
        pub(crate) port: Option<String>,
        #[serde(default, deserialize_with = "values::list")]
        pub(crate) addresses: Vec<FixedAddress>,
        pub(crate) reply: Option<ReplySettings>,
        pub(crate) descriptors: Option<Descriptors>,
        #[serde(default)]
        pub(crate) strip_prefix: bool,
        pub(crate) fallback: Option<FallbackSettings>,
    }
}

/// Who may come in, and what is done to their calls.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rules<'a> {
    pub(crate) auth: Option<&'a Auth>,
    pub(crate) roles: &'a [String],
    pub(crate) drop_headers: &'a [Header],
    pub(crate) request_headers: Option<&'a HeaderEdits>,
    pub(crate) reply_headers: Option<&'a HeaderEdits>,
    pub(crate) deny_origins: &'a [Network],
    pub(crate) messages_per_second: Option<NonZeroU32>,
    pub(crate) quotas: &'a [QuotaSettings],
    pub(crate) cors: Option<&'a Cors>,
    pub(crate) envelope: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct HeaderEdits {
    #[serde(default, deserialize_with = "units::names")]
    pub(crate) set: BTreeMap<Header, Value>,
    pub(crate) drop: Vec<Header>,
}

/// A reply that needs no backend.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ReplySettings {
    pub(crate) json: Option<serde_json::Value>,
    pub(crate) code: Option<GrpcCode>,
    pub(crate) message: String,
    pub(crate) status: Option<u16>,
    pub(crate) body: Option<String>,
    pub(crate) content_type: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FallbackSettings {
    pub(crate) to: Option<ServiceName>,
    #[serde(deserialize_with = "units::positive_duration")]
    pub(crate) timeout: Option<Duration>,
    pub(crate) reply: Option<ReplySettings>,
}

impl Rules<'_> {
    /// For the rules that a route ends up with.
    pub(super) fn check_roles(&self) -> Result<(), String> {
        match self.auth {
            None | Some(Auth::None) if !self.roles.is_empty() => {
                Err("roles: these need `auth: user` or a JWT".to_owned())
            }
            _ => Ok(()),
        }
    }

    fn check(&self) -> Result<(), String> {
        self.auth.map(Auth::check).transpose()?;
        let edits = [self.request_headers, self.reply_headers].into_iter().flatten();
        let mut names = edits
            .flat_map(|edits| edits.set.keys().chain(&edits.drop))
            .chain(self.drop_headers)
            .map(|name| name.0.as_str());
        if let Some(name) = names.find(|name| FIXED_HEADERS.contains(name) || name.starts_with("grpc-")) {
            return Err(format!("the header {name} cannot be set or dropped"));
        }
        let host = self.request_headers.and_then(|edits| edits.set.get(&Header(http::header::HOST)));
        if host.is_some_and(|host| http::uri::Authority::try_from(host.0.as_bytes()).is_err()) {
            return Err("request_headers.set.host: expected HOST or HOST:PORT".to_owned());
        }
        if self.quotas.len() > MAX_QUOTAS {
            return Err(format!("quotas: at most {MAX_QUOTAS}"));
        }
        self.quotas
            .iter()
            .enumerate()
            .try_for_each(|(index, quota)| quota.check().map_err(|cause| format!("quotas[{index}]: {cause}")))
    }
}

impl RouteSettings {
    pub(super) fn check(&self) -> Result<(), String> {
        parse_name(&self.name).map_err(|error| format!("name: {error}"))?;
        let (has_service, has_addresses) = (!self.to.is_empty(), !self.addresses.is_empty());
        let replies = || self.reply.iter().chain(self.fallback.iter().flat_map(|fallback| &fallback.reply));
        let faults = [
            (
                has_service == has_addresses && (has_service || self.reply.is_none()),
                "give either `to` or `addresses`, or a `reply`",
            ),
            (
                has_service && self.to.values().all(|&weight| weight == 0),
                "to: give one service a weight above zero",
            ),
            (self.port.is_some() && !has_service, "`port` names a port of the service in `to`"),
            (has_addresses && !self.split.is_empty(), "split: fixed addresses have no versions"),
            (
                self.host.iter().any(|host| host.contains('/') || host.contains(':') && !host.ends_with(']')),
                "host: a name, without a scheme or a port",
            ),
            (
                self.fallback
                    .as_ref()
                    .is_some_and(|fallback| fallback.to.is_some() == fallback.reply.is_some()),
                "fallback: give either `to` or `reply`",
            ),
            (
                replies().any(|reply| reply.status.is_some_and(|status| !(200..600).contains(&status))),
                "reply.status: from 200 to 599",
            ),
        ];
        faults
            .into_iter()
            .find(|(is_fault, _)| *is_fault)
            .map_or_else(|| self.check_shared(), |(_, cause)| Err(cause.to_owned()))
    }
}
