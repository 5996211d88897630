//! The user service's metrics.

use prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};
use weft_proto::{Error, ErrorKind};

pub(crate) struct Metrics {
    pub(crate) checks_by_filter: Counter,
    pub(crate) checks_by_database: Counter,
    pub(crate) registrations: Counter,
    logins: Family<[(&'static str, &'static str); 1], Counter>,
}

impl Metrics {
    pub(crate) fn new(registry: &mut Registry) -> Self {
        let (registry, checks) = (registry.sub_registry_with_prefix("user"), Family::<_, Counter>::default());
        let [checks_by_filter, checks_by_database] =
            ["filter", "database"].map(|by| checks.get_or_create_owned(&[("by", by)]));
        let metrics = Self {
            checks_by_filter,
            checks_by_database,
            registrations: Counter::default(),
            logins: Family::default(),
        };
        registry.register("name_checks", "Checks of a username, by what answered them", checks);
        registry.register("registrations", "Accounts that were made", metrics.registrations.clone());
        registry.register("logins", "Attempts to log in, by result", metrics.logins.clone());
        metrics
    }

    pub(crate) fn login(&self, error: Option<&Error>) {
        let result = match error.map(|error| error.kind) {
            None => "ok",
            Some(ErrorKind::LoginFailed) => "wrong",
            Some(ErrorKind::OverQuota) => "throttled",
            Some(_) => "failed",
        };
        self.logins.get_or_create(&[("result", result)]).inc();
    }
}
