//! Which instances changed or left of late, for deltas.
//!
//! A delta has no cursor, and some clients never check it. So the history is in the ledger, written in the
//! same commit as each change: every replica gives the same delta, also after a restart.
//!
//! Its time is a count of periods that a running replica advances, so an outage forgets nothing. It begins
//! with the first list that is asked for, and a mesh without Eureka clients keeps none.

use std::{sync::Arc, time::SystemTime};

use tokio::time;
use weft_proto::Error;
use weft_store::{Key, Ledger, Transaction, View};

use super::{
    shown,
    stored::{Stamp, milliseconds},
};
use crate::{
    record::{self, DEPARTED, EUREKA, Entry, INSTANCES, Record},
    registry::{MAX_INSTANCES_PER_SERVICE, MAX_RECORDS, Registry},
};

/// A change is recent for the rest of its own period and this many more.
const PERIODS: u32 = 6;
const DELETIONS_PER_WRITE: usize = 1024;

fn clock_key() -> Key {
    Key::new(EUREKA, "period")
}

fn clock_at(period: u64) -> Record {
    Record { stamp: Some(Stamp { period, ..Stamp::default() }), ..Record::default() }
}

pub(super) fn period(view: &View<Record>) -> Option<u64> {
    Some(view.get(&clock_key())?.stamp?.period)
}

pub(super) fn is_recent(record: &Record, period: u64) -> bool {
    record.stamp.is_some_and(|stamp| stamp.period + u64::from(PERIODS) >= period)
}

/// Nothing while no history is kept.
fn stamp(transaction: &Transaction<'_, Record>) -> Option<Stamp> {
    let period = transaction.get(&clock_key())?.stamp?.period;
    Some(Stamp { period, time: milliseconds(SystemTime::now()), is_modification: false })
}

/// Makes sure that all changes from now on are kept.
pub(super) async fn begin(ledger: &Ledger<Record>) -> Result<(), Error> {
    if period(&ledger.read()).is_some() {
        return Ok(());
    }
    let begin = |transaction: &mut Transaction<'_, Record>| {
        if transaction.get(&clock_key()).is_none() {
            transaction.put(clock_key(), clock_at(1));
        }
    };
    Ok(ledger.write(begin).await?)
}

/// The stamp for an entry that is about to be stored.
pub(crate) fn note_change(transaction: &mut Transaction<'_, Record>, entry: &Entry) -> Option<Stamp> {
    let stamp = stamp(transaction)?;
    let (previous, key) = (transaction.get(&entry.key()), departure_key(entry));
    let previous = previous.as_deref().and_then(Record::entry);
    if let Some(moved) = previous.filter(|previous| departure_key(previous) != key) {
        note_departure(transaction, moved.clone());
    }
    let is_back = transaction.delete(key);
    Some(Stamp { is_modification: is_back || previous.is_some(), ..stamp })
}

/// Puts an entry in the delta, because something outside it has changed how it is shown.
pub(super) fn touch(transaction: &mut Transaction<'_, Record>, entry: Entry) {
    if let stamp @ Some(_) = note_change(transaction, &entry) {
        transaction.put(entry.key(), Record::of_entry(entry, stamp));
    }
}

pub(crate) fn note_departure(transaction: &mut Transaction<'_, Record>, mut entry: Entry) {
    let stamp @ Some(_) = stamp(transaction) else { return };
    let key = departure_key(&entry);
    // The history leaves room for registrations.
    if transaction.count(&key.group) < MAX_INSTANCES_PER_SERVICE && transaction.total() < MAX_RECORDS / 2 {
        entry.instance.metadata.clear();
        transaction.put(key, Record { departed: Some(Box::new(entry)), stamp, ..Record::default() });
    }
}

/// eureka-js-client knows an instance by its place and its VIPs, so changing those is a departure too.
fn departure_key(entry: &Entry) -> Key {
    let ((host, port), vips) = (shown::place(entry), shown::vips(entry, false));
    Key::new(
        format!("{DEPARTED}{}", entry.instance.service),
        format!("{} {host}:{port} {vips}", entry.instance.id),
    )
}

/// Advances the periods, and forgets old departures.
pub(super) async fn run(registry: Arc<Registry>) {
    let ledger = &registry.ledger;
    loop {
        let seen = period(&ledger.read());
        time::sleep(registry.options.eureka.delta_time / PERIODS).await;
        if let Some(seen) = seen
            && let Err(error) = advance(ledger, seen).await
        {
            tracing::debug!(%error, "cannot age the changes in Eureka's delta");
        }
    }
}

async fn advance(ledger: &Ledger<Record>, seen: u64) -> Result<(), Error> {
    let (has_news, old) = {
        let view = ledger.read();
        let (instances, departures) = (record::under(&view, INSTANCES), record::under(&view, DEPARTED));
        let has_news = instances.chain(departures).any(|record| is_recent(record, seen));
        let old = record::under(&view, DEPARTED).filter(|record| !is_recent(record, seen));
        (has_news, Vec::from_iter(old.filter_map(|record| record.departed.as_deref().map(departure_key))))
    };
    // An idle registry is not written to. Nor does a period end twice, however many replicas saw it out.
    if has_news {
        let next = move |transaction: &mut Transaction<'_, Record>| {
            if stamp(transaction).is_some_and(|stamp| stamp.period == seen) {
                transaction.put(clock_key(), clock_at(seen + 1));
            }
        };
        ledger.write(next).await?;
    }
    for keys in old.chunks(DELETIONS_PER_WRITE).map(<[Key]>::to_vec) {
        let forget = move |transaction: &mut Transaction<'_, Record>| {
            for key in keys {
                if transaction.get(&key).is_some_and(|record| !is_recent(&record, seen)) {
                    transaction.delete(key);
                }
            }
        };
        ledger.write(forget).await?;
    }
    Ok(())
}
