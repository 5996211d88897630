//! Connections to backends, and one attempt at a call over them.

mod connection;
mod dial;
mod endpoint;
mod fetch;
mod guards;
mod http1;
mod http2;
mod pool;
mod resets;
mod shared;

use std::sync::Arc;

use weft_proto::discovery::{Instance, Protocol, TlsPolicy};
use weft_resilience::{BreakerSet, Budget, Bulkhead};
use weft_tls::Connector;
use weft_wire::{Address, AddressGuard};

pub(crate) use self::{endpoint::Attempt, guards::GuardKey};
pub use self::{
    endpoint::Endpoint,
    fetch::{exchange, fetch},
};
use self::{endpoint::Shared, shared::SharedBy};
use crate::call::{Meter, PerLane};

/// Hands out endpoints and guards, so that connections, records and breakers last across snapshots.
pub struct Transport {
    lanes: usize,
    guard: Arc<AddressGuard>,
    pub(crate) tls: Connector,
    zone: String,
    logs_ejections: bool,
    endpoints: SharedBy<Key, Shared>,
    pub(crate) breakers: SharedBy<GuardKey, BreakerSet>,
    pub(crate) bulkheads: SharedBy<GuardKey, Bulkhead>,
    pub(crate) budgets: SharedBy<GuardKey, Budget>,
    /// By service and version. Nothing if attempts are not counted.
    meters: Option<SharedBy<(String, String), Meter>>,
}

/// An address, what it speaks, its name in TLS, and since when it has its status.
type Key = (Address, Protocol, Option<String>, Option<(i64, i32)>);

impl Transport {
    /// A transport for `lanes` worker threads in `zone`.
    pub fn new(lanes: usize, guard: AddressGuard, tls: Connector, zone: String) -> Self {
        Self {
            lanes,
            guard: Arc::new(guard),
            tls,
            zone,
            logs_ejections: true,
            endpoints: SharedBy::default(),
            breakers: SharedBy::default(),
            bulkheads: SharedBy::default(),
            budgets: SharedBy::default(),
            meters: None,
        }
    }

    /// Has it count the attempts at each version of each service.
    pub fn metered(self) -> Self {
        Self { meters: Some(SharedBy::default()), ..self }
    }

    /// The meters that have counted anything.
    pub fn meters(&self) -> Vec<Arc<Meter>> {
        let mut used = Vec::new();
        if let Some(meters) = &self.meters {
            meters.for_each(|_, meter| used.extend(meter.lanes.is_used().then(|| meter.clone())));
        }
        used
    }

    pub(crate) fn meter(&self, service: &str, version: &str) -> Option<Arc<Meter>> {
        let make =
            || Meter { service: service.into(), version: version.into(), lanes: PerLane::new(self.lanes) };
        Some(self.meters.as_ref()?.get((service.into(), version.into()), make))
    }

    /// A transport for checks, which report their failures themselves.
    pub fn for_checks(guard: AddressGuard, tls: Connector) -> Self {
        Self { logs_ejections: false, ..Self::new(1, guard, tls, String::new()) }
    }

    /// The zone that calls prefer.
    pub fn zone(&self) -> &str {
        &self.zone
    }

    /// The endpoint of the port with this name, or else of the first gRPC port, or else of the first.
    pub fn endpoint_of(
        &self,
        instance: &Instance,
        port: Option<&str>,
        tls: Option<&TlsPolicy>,
    ) -> Option<Endpoint> {
        let port = match port {
            Some(name) => instance.ports.iter().find(|port| port.name.eq_ignore_ascii_case(name))?,
            None => instance.ports.iter().min_by_key(|port| port.protocol() != Protocol::Grpc)?,
        };
        let address = Address::new(&instance.host, port.number).ok()?;
        let tls_name = tls.filter(|tls| tls.enabled != Some(false)).map(|tls| match &*tls.server_name {
            "" => address.host().to_owned(),
            name => name.to_owned(),
        });
        // An instance that has recovered or registered anew starts with a clean record.
        Some(self.endpoint(
            address,
            port.protocol(),
            tls_name,
            instance.status_time.map(|time| (time.seconds, time.nanos)),
        ))
    }

    pub(crate) fn endpoint(
        &self,
        address: Address,
        protocol: Protocol,
        tls_name: Option<String>,
        since: Option<(i64, i32)>,
    ) -> Endpoint {
        let key = (address.clone(), protocol, tls_name.clone(), since);
        Endpoint(self.endpoints.get(key, || Shared::new(address, protocol, tls_name, self)))
    }
}
