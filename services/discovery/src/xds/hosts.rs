//! Looks up the host names of a service's instances, since stock clients take only IP addresses.

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
    sync::Arc,
    time::Duration,
};

use tokio::{net::lookup_host, sync::Semaphore, task::JoinSet, time};

const MAX_ADDRESSES: usize = 8;
const REFRESH: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);

/// Each look-up takes a thread. They are counted for each service, so that one's dead names delay no other's.
const LOOKUPS_AT_ONCE: usize = 16;

pub(super) struct Hosts {
    /// Every name here has one task in `lookups`. It has no addresses until the first has ended.
    names: HashMap<String, Option<Vec<IpAddr>>>,
    wanted: HashSet<String>,
    lookups: JoinSet<(String, Vec<IpAddr>)>,
    turns: Arc<Semaphore>,
}

impl Hosts {
    pub(super) fn new() -> Self {
        let turns = Arc::new(Semaphore::new(LOOKUPS_AT_ONCE));
        Self { names: HashMap::new(), wanted: HashSet::new(), lookups: JoinSet::new(), turns }
    }

    /// Keeps these hosts' addresses current, and lets go of the others.
    pub(super) fn follow<'a>(&mut self, hosts: impl Iterator<Item = &'a str>) {
        self.wanted = hosts.filter(|host| host.parse::<IpAddr>().is_err()).map(str::to_owned).collect();
        for name in &self.wanted {
            if !self.names.contains_key(name) {
                self.names.insert(name.clone(), None);
                self.lookups.spawn(look_up(name.clone(), Duration::ZERO, self.turns.clone()));
            }
        }
    }

    /// IPv4 first, for clients that use only the first.
    pub(super) fn addresses(&self, host: &str) -> Vec<IpAddr> {
        match host.parse() {
            Ok(address) => vec![address],
            Err(_) => self.names.get(host).cloned().flatten().unwrap_or_default(),
        }
    }

    /// Whether every name has been looked up once.
    pub(super) fn is_complete(&self) -> bool {
        self.names.values().all(Option::is_some)
    }

    /// Waits until a name has other addresses. Gives nothing if there is no name.
    pub(super) async fn changed(&mut self) -> Option<()> {
        loop {
            let Ok((name, found)) = self.lookups.join_next().await? else { continue };
            let known = self.names.remove(&name).flatten();
            if !self.wanted.contains(&name) {
                continue;
            }
            let pause = if found.is_empty() { RETRY } else { REFRESH };
            self.lookups.spawn(look_up(name.clone(), pause, self.turns.clone()));
            if found.is_empty() && known.is_none() {
                tracing::warn!(host = name, "xDS clients get no address for a host that does not resolve");
            }
            // A failure of DNS must not take instances away.
            let current = Some(known.clone().filter(|_| found.is_empty()).unwrap_or(found));
            let is_news = current != known;
            self.names.insert(name, current);
            if is_news {
                return Some(());
            }
        }
    }
}

async fn look_up(name: String, pause: Duration, turns: Arc<Semaphore>) -> (String, Vec<IpAddr>) {
    time::sleep(pause).await;
    let _turn = turns.acquire().await;
    let found = lookup_host((&*name, 0)).await.into_iter().flatten();
    let mut addresses: Vec<_> = found.map(|address| address.ip().to_canonical()).collect();
    addresses.sort_unstable();
    addresses.dedup();
    addresses.truncate(MAX_ADDRESSES);
    (name, addresses)
}
