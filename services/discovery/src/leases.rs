//! Ends the registrations that nobody renews.
//!
//! Leases run on a clock in the database that advances only while some replica is ticking. Time in
//! which nobody could renew, because the mesh or its database was down or frozen, does not count.
//! The clock is stored, so no run of restarts keeps a dead instance for ever.
//!
//! It also runs slowly just after a replica has gone missing, while its callers find another.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use sqlx::{Any, AnyConnection, any::AnyArguments, query::Query};
use tokio::{
    sync::watch,
    time::{self, Instant, MissedTickBehavior},
};
use weft_proto::{Error, ErrorKind};
use weft_store::{Database, StoreError, for_rows};

use crate::{
    record::{self, Entry, instance_key},
    registry::Registry,
    share::Share,
};

const TICK: Duration = Duration::from_millis(500);
/// A longer gap between two ticks was an outage.
const LONGEST_GAP_MS: i64 = 900;
/// An outage counts for this much, so that leases end even if every tick is late.
const OUTAGE_MS: i64 = 100;
/// A replica that has not ticked for this long, on the lease clock, is missing.
const MISSING_MS: i64 = 1250;
const SLOWDOWN: i64 = 5;
/// So the clock is slow for five seconds.
const FORGOTTEN_MS: i64 = MISSING_MS + 1000;
/// When renewals have not reached the database for this long, callers should try another replica.
const UNFLUSHED_LIMIT: Duration = Duration::from_secs(1);

/// `SERVICE LEASE_ID ID`, of which only the last can have spaces. One text, since every renewal makes one.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Lease(Box<str>);

/// Leases with their lengths in milliseconds.
type Batch = HashMap<Lease, i64>;

pub(crate) struct Leases {
    database: Database,
    pending: Mutex<Pending>,
    /// On SQLite no other replica needs to know of a renewal, so the ends of renewed leases are only here.
    /// A row is a lease that nobody has renewed since a start, which later starts do not extend.
    ends: Mutex<HashMap<Lease, i64>>,
    expired: Counter,
    /// Among the replicas that tick.
    pub(crate) share: watch::Sender<Share>,
}

#[derive(Default)]
struct Pending {
    renewed: Batch,
    flushing_since: Option<Instant>,
}

impl Lease {
    fn new(service: &str, id: &str, lease_id: &str) -> Self {
        Self([service, lease_id, id].join(" ").into())
    }

    /// The service, the id and the lease id.
    fn columns(&self) -> [&str; 3] {
        let (service, rest) = self.0.split_once(' ').unwrap_or_default();
        let (lease_id, id) = rest.split_once(' ').unwrap_or_default();
        [service, id, lease_id]
    }

    fn bind<'q>(&self, query: Query<'q, Any, AnyArguments>) -> Query<'q, Any, AnyArguments> {
        self.columns().into_iter().fold(query, |query, column| query.bind(column.to_owned()))
    }
}

/// With its length. An instance from Kubernetes has none.
fn lease_of(entry: &Entry) -> Option<(Lease, i64)> {
    let Entry { instance, lease_id, .. } = entry;
    (!entry.is_from_kubernetes())
        .then(|| (Lease::new(&instance.service, &instance.id, lease_id), entry.lease().as_millis() as i64))
}

impl Leases {
    pub(crate) fn new(database: Database, expired: Counter) -> Self {
        Self {
            database,
            pending: Mutex::default(),
            ends: Mutex::default(),
            expired,
            share: watch::Sender::new(Share::whole()),
        }
    }

    /// Notes a renewal for the next tick.
    pub(crate) fn renew(&self, entry: &Entry) -> Result<(), Error> {
        self.pending.lock().renewed.extend(lease_of(entry));
        if self.is_behind(UNFLUSHED_LIMIT) {
            return Err(ErrorKind::StoreFailed.because("renewals are not reaching the database"));
        }
        Ok(())
    }

    pub(crate) fn is_behind(&self, limit: Duration) -> bool {
        // Without another replica to go to, a refusal would only make callers try again sooner.
        self.database.is_postgres()
            && self.pending.lock().flushing_since.is_some_and(|since| since.elapsed() > limit)
    }

    /// Tells other replicas of this one, and learns of them.
    pub(crate) async fn join(&self) -> Result<(), StoreError> {
        if self.database.is_postgres() {
            self.flush(&Batch::new()).await?;
        }
        Ok(())
    }

    /// Advances the clock and stores renewals. Gives the clock and the leases that have run out.
    async fn flush(&self, seen: &Batch) -> Result<(i64, Vec<Lease>), StoreError> {
        let renewed = {
            let mut pending = self.pending.lock();
            pending.flushing_since.get_or_insert_with(Instant::now);
            std::mem::take(&mut pending.renewed)
        };
        let (shared, mut first_renewals, mut seen) =
            (self.database.is_postgres(), Vec::new(), Vec::from_iter(seen));
        if !shared {
            let ends = self.ends.lock();
            first_renewals.extend(renewed.keys().filter(|lease| !ends.contains_key(lease)));
            seen.retain(|(lease, _)| !ends.contains_key(lease) && !renewed.contains_key(lease));
        }
        let work = async |connection: &mut AnyConnection| {
            let clock = self.advance_clock(connection).await?;
            if shared {
                let renew = "INSERT INTO discovery_leases VALUES {rows}
                    ON CONFLICT (service, id, lease_id) DO UPDATE SET expires = excluded.expires";
                start(connection, renew, &Vec::from_iter(&renewed), clock).await?;
            }
            let delete = "DELETE FROM discovery_leases WHERE (service, id, lease_id) IN (SELECT * FROM (VALUES {rows}))";
            for_rows(connection, delete, 3, &first_renewals, |query, lease| lease.bind(query)).await?;
            // For registrations whose replica died before its next tick.
            let add = "INSERT INTO discovery_leases VALUES {rows} ON CONFLICT DO NOTHING";
            start(connection, add, &seen, clock).await?;
            let expired = "SELECT service, id, lease_id FROM discovery_leases WHERE expires < $1";
            let expired: Vec<(String, String, String)> =
                sqlx::query_as(expired).bind(clock).fetch_all(connection).await?;
            Ok((
                clock,
                expired.iter().map(|(service, id, lease_id)| Lease::new(service, id, lease_id)).collect(),
            ))
        };
        let (clock, mut expired): (i64, Vec<Lease>) = match self.database.transact(work).await {
            Ok(found) => found,
            Err(error) => {
                self.pending.lock().renewed.extend(renewed);
                return Err(error);
            }
        };
        self.pending.lock().flushing_since = None;
        if !shared {
            let mut ends = self.ends.lock();
            ends.extend(renewed.into_iter().map(|(lease, length)| (lease, clock + length)));
            expired.extend(ends.iter().filter(|(_, end)| **end < clock).map(|(lease, _)| lease.clone()));
        }
        Ok((clock, expired))
    }

    async fn advance_clock(&self, connection: &mut AnyConnection) -> Result<i64, StoreError> {
        let lock = "UPDATE discovery_clock SET elapsed = elapsed RETURNING elapsed, read_at";
        let (elapsed, read_at): (i64, i64) = sqlx::query_as(lock).fetch_one(&mut *connection).await?;
        let now = self.database.now(connection).await?;
        let is_one_missing = self.database.is_postgres() && self.call_roll(connection, elapsed).await?;
        let elapsed = elapsed
            + match now - read_at {
                gap @ 0..=LONGEST_GAP_MS if is_one_missing => gap / SLOWDOWN,
                gap @ 0..=LONGEST_GAP_MS => gap,
                _ => OUTAGE_MS,
            };
        let update = "UPDATE discovery_clock SET elapsed = $1, read_at = $2";
        sqlx::query(update).bind(elapsed).bind(now).execute(connection).await?;
        Ok(elapsed)
    }

    /// Says whether a replica is missing.
    async fn call_roll(&self, connection: &mut AnyConnection, clock: i64) -> Result<bool, StoreError> {
        let sql = "WITH own AS (INSERT INTO discovery_replicas VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET seen = $2),
            forgotten AS (DELETE FROM discovery_replicas WHERE id <> $1 AND seen < $3)
            SELECT id, seen FROM discovery_replicas WHERE id <> $1 ORDER BY id";
        let own = self.share.borrow().own.clone();
        let known: Vec<(String, i64)> = sqlx::query_as(sql)
            .bind(own)
            .bind(clock)
            .bind(clock - FORGOTTEN_MS)
            .fetch_all(connection)
            .await?;
        let (present, missing): (Vec<_>, Vec<_>) =
            known.into_iter().partition(|(_, seen)| clock - seen <= MISSING_MS);
        let others = present.into_iter().map(|(id, _)| id).collect();
        self.share.send_if_modified(|share| std::mem::replace(&mut share.others, others) != share.others);
        Ok(!missing.is_empty())
    }

    async fn forget_before(&self, clock: i64) -> Result<(), StoreError> {
        self.ends.lock().retain(|_, end| *end >= clock);
        let delete = sqlx::query("DELETE FROM discovery_leases WHERE expires < $1").bind(clock);
        self.database.transact(async |connection| Ok(delete.execute(connection).await.map(drop)?)).await
    }
}

async fn start(
    connection: &mut AnyConnection,
    sql: &str,
    leases: &[(&Lease, &i64)],
    clock: i64,
) -> Result<(), StoreError> {
    for_rows(connection, sql, 4, leases, |query, &(lease, length)| lease.bind(query).bind(clock + length))
        .await
}

pub(crate) async fn run(registry: Arc<Registry>) {
    let mut feed = registry.ledger.feed();
    let everything = || record::entries(&registry.ledger.read()).filter_map(lease_of).collect::<Batch>();
    let mut seen = everything();
    let mut ticks = time::interval_at(Instant::now() + TICK, TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = ticks.tick() => {
                let is_empty = registry.ledger.read().groups(record::INSTANCES, "").next().is_none();
                if is_empty && !registry.leases.database.is_postgres() {
                    continue;
                }
                match tick(&registry, &seen).await {
                    Ok(()) => seen = Batch::new(),
                    Err(error) => tracing::debug!(%error, "cannot check leases"),
                }
            }
            update = feed.next() => match update {
                Some(update) => {
                    let entries = update.changes.iter().filter_map(|(_, record)| record.as_ref()?.entry());
                    seen.extend(entries.filter_map(lease_of));
                }
                None => seen = everything(),
            },
        }
    }
}

async fn tick(registry: &Registry, seen: &Batch) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let (clock, expired) = registry.leases.flush(seen).await?;
    if expired.is_empty() {
        return Ok(());
    }
    let expired = expired
        .iter()
        .map(Lease::columns)
        .map(|[service, id, lease_id]| (instance_key(service, id), lease_id.to_owned()));
    for key in registry.remove(expired.collect()).await? {
        registry.leases.expired.inc();
        let service = key.group.trim_start_matches(record::INSTANCES);
        let cause = "it stopped renewing, and did not deregister";
        tracing::warn!(service, id = key.name, cause, "removed an instance whose lease ran out");
    }
    Ok(registry.leases.forget_before(clock).await?)
}
