//! What a transport's breakers, bulkheads and ejections say now.

use tokio::time::Instant;
use weft_proto::admin::{self, BreakerStatus, BulkheadStatus, Guard, guard::Kind};
use weft_resilience::{BreakerState, Bulkhead};

use super::Transport;

/// Whose guard it is.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct GuardKey {
    pub(crate) service: String,
    /// Fixed addresses go by their route's name, but share no state with a service of that name.
    pub(crate) is_fixed: bool,
    /// The route, if it has a guard of its own.
    pub(crate) route: Option<String>,
    pub(crate) version: Option<String>,
}

impl GuardKey {
    fn guard(&self, kind: Kind) -> Guard {
        Guard {
            gateway: String::new(),
            service: self.service.clone(),
            route: self.route.clone().unwrap_or_default(),
            version: self.version.clone().unwrap_or_default(),
            kind: Some(kind),
        }
    }
}

impl Transport {
    /// The breakers that have had calls lately, the bulkheads with their use by `in_use`, and the avoided instances.
    pub fn guards(&self, in_use: fn(&Bulkhead) -> u32) -> Vec<Guard> {
        let (mut guards, now) = (Vec::new(), Instant::now());
        self.breakers.for_each(|key, breakers| {
            guards.extend(breakers.states(now).into_iter().map(|(method, state)| {
                let state = match state {
                    BreakerState::Closed => admin::BreakerState::Closed,
                    BreakerState::Open => admin::BreakerState::Open,
                    BreakerState::HalfOpen => admin::BreakerState::HalfOpen,
                };
                key.guard(Kind::Breaker(BreakerStatus { method, state: state.into() }))
            }));
        });
        self.bulkheads.for_each(|key, bulkhead| {
            let (capacity, queued) = (bulkhead.capacity(), bulkhead.usage().1 as u32);
            guards.push(key.guard(Kind::Bulkhead(BulkheadStatus {
                in_use: in_use(bulkhead),
                capacity,
                queued,
            })));
        });
        self.endpoints.for_each(|(address, ..), endpoint| {
            if let Some(service) = endpoint.service.get().filter(|_| endpoint.vitals.is_ejected(now)) {
                let kind = Some(Kind::AvoidedAddress(address.to_string()));
                guards.push(Guard { service: service.to_string(), kind, ..Guard::default() });
            }
        });
        guards
    }
}
