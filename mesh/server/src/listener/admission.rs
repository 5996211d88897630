//! Counts connections and calls, in all and by origin, so that one origin cannot take every place.

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;

use crate::{Limits, Network};

pub(super) struct Admission {
    max_connections: u32,
    max_calls: u32,
    pub(super) all: Usage,
    origins: Mutex<HashMap<IpAddr, Arc<Usage>>>,
}

#[derive(Default)]
pub(super) struct Usage {
    pub(super) connections: AtomicU32,
    pub(super) calls: AtomicU32,
}

/// One connection's place.
pub(super) struct Share {
    admission: Arc<Admission>,
    origin: Option<(IpAddr, Arc<Usage>)>,
}

impl Admission {
    pub(super) fn new(limits: &Limits) -> Arc<Self> {
        let (max_connections, max_calls) = (limits.connections.get(), limits.calls.get());
        Arc::new(Self { max_connections, max_calls, all: Usage::default(), origins: Mutex::default() })
    }

    /// A proxy has no origin: it may take every place.
    pub(super) fn connect(self: &Arc<Self>, origin: Option<IpAddr>) -> Option<Share> {
        let is_full = self.all.connections.fetch_add(1, Relaxed) >= self.max_connections;
        let mut share = Share { admission: self.clone(), origin: None };
        (!is_full && origin.is_none_or(|origin| share.belong_to(origin))).then_some(share)
    }
}

impl Share {
    /// Counts the connection against an origin, and says whether that has room for it.
    pub(super) fn belong_to(&mut self, address: IpAddr) -> bool {
        let origin = Network::origin_of(address);
        let mut origins = self.admission.origins.lock();
        let usage = origins.entry(origin).or_default();
        self.origin = Some((origin, usage.clone()));
        usage.connections.fetch_add(1, Relaxed) < self.admission.max_connections.div_ceil(2)
    }

    /// Counts a call in, and says whether there is room for it. Either way, [`Share::end_call`] must follow.
    pub(super) fn begin_call(&self) -> bool {
        let max = self.admission.max_calls;
        let all = self.admission.all.calls.fetch_add(1, Relaxed);
        let own = self.origin.as_ref().map_or(0, |(_, usage)| usage.calls.fetch_add(1, Relaxed));
        all < max && own < max.div_ceil(2)
    }

    pub(super) fn end_call(&self) {
        self.admission.all.calls.fetch_sub(1, Relaxed);
        if let Some((_, usage)) = &self.origin {
            usage.calls.fetch_sub(1, Relaxed);
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.admission.all.connections.fetch_sub(1, Relaxed);
        if let Some((origin, usage)) = &self.origin {
            let mut origins = self.admission.origins.lock();
            if usage.connections.fetch_sub(1, Relaxed) == 1 {
                origins.remove(origin);
            }
        }
    }
}
