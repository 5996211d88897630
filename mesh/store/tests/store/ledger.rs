//! Ledgers: batched writes, and replicas that follow the log.

use std::time::Duration;

use futures_util::future::join_all;
use weft_store::{Feed, Key, Ledger, StoreError};

use crate::{Place, execute, number};

on_both!(
    what_was_written_is_there_after_reopening,
    concurrent_writes_share_commits_and_see_each_other,
    two_replicas_see_all_writes_in_commit_order,
    a_replica_behind_the_log_loads_everything_again,
    a_new_epoch_makes_a_replica_load_everything_again,
    a_reader_that_lags_is_told_so,
    a_commit_that_fails_changes_nothing,
    ledgers_in_one_database_are_apart,
    a_damaged_record_is_named,
);

type Numbers = Ledger<u64>;

async fn open(place: &Place) -> Numbers {
    Ledger::open(place.open().await, "numbers").await.unwrap()
}

fn key(name: impl ToString) -> Key {
    Key::new("group", name.to_string())
}

async fn put(ledger: &Numbers, name: &'static str, value: u64) -> Result<(), StoreError> {
    ledger.write(move |transaction| transaction.put(key(name), value)).await
}

async fn increment(ledger: &Numbers) -> u64 {
    let next = ledger.write(|transaction| {
        let next = transaction.get(&key("count")).map_or(1, |count| *count + 1);
        transaction.put(key("count"), next);
        next
    });
    next.await.unwrap()
}

fn contents(ledger: &Numbers) -> Vec<(String, u64)> {
    ledger.read().group("group", "").map(|(name, value)| (name.to_owned(), **value)).collect()
}

/// Each revision with the count after it, until the count is `last`.
async fn history(mut feed: Feed<u64>, last: u64) -> Vec<(u64, u64)> {
    let mut history = Vec::new();
    while history.last().is_none_or(|&(_, count)| count < last) {
        let update = feed.next().await.expect("no update is missed");
        let first = update.revision + 1 - update.changes.len() as u64;
        history.extend((first..).zip(update.changes.iter().map(|(_, count)| **count.as_ref().unwrap())));
    }
    history
}

async fn what_was_written_is_there_after_reopening(place: Place) {
    let ledger = open(&place).await;
    // Zero is stored as no bytes, which must not be taken for a deletion.
    for (name, value) in [("gone", 1), ("kept", 2), ("kept", 3), ("naïve 'name' $1", 4), ("zero", 0)] {
        put(&ledger, name, value).await.unwrap();
    }
    assert!(ledger.write(|transaction| transaction.delete(key("gone"))).await.unwrap());
    assert!(!ledger.write(|transaction| transaction.delete(key("gone"))).await.unwrap());
    let expected = [("kept".to_owned(), 3), ("naïve 'name' $1".to_owned(), 4), ("zero".to_owned(), 0)];
    assert_eq!(contents(&ledger), expected);

    let epoch = ledger.read().epoch.clone();
    drop(ledger);
    let reopened = open(&place).await;
    assert_eq!(contents(&reopened), expected);
    let view = reopened.read();
    assert_eq!((&view.epoch, view.revision, view.total()), (&epoch, 6, 3));
}

async fn concurrent_writes_share_commits_and_see_each_other(place: Place) {
    let ledger = open(&place).await;
    let feed = ledger.feed();
    let mut counts = join_all((0..2000).map(|_| increment(&ledger))).await;
    counts.sort_unstable();
    assert!(counts.into_iter().eq(1..=2000));
    assert!(history(feed, 2000).await.len() < 100, "too many commits");
    assert_eq!(contents(&open(&place).await), [("count".to_owned(), 2000)]);
}

async fn two_replicas_see_all_writes_in_commit_order(place: Place) {
    let replicas = [open(&place).await, open(&place).await];
    let feeds = replicas.each_ref().map(Ledger::feed);
    join_all(replicas.iter().map(async |replica| {
        for _ in 0..50 {
            increment(replica).await;
        }
    }))
    .await;
    let expected: Vec<_> = (1..=100).zip(1..=100).collect();
    for feed in feeds {
        assert_eq!(history(feed, 100).await, expected);
    }
}

async fn a_replica_behind_the_log_loads_everything_again(place: Place) {
    let (ahead, behind) = (open(&place).await, open(&place).await);
    let mut feed = behind.feed();
    put(&ahead, "gone", 1).await.unwrap();
    assert!(feed.next().await.is_some());

    // One commit that is longer than the log.
    let fill = ahead.write(|transaction| {
        transaction.delete(key("gone"));
        (0..10_000).for_each(|number| transaction.put(key(number), number));
    });
    fill.await.unwrap();
    assert!(feed.next().await.is_none());
    assert!(contents(&behind) == contents(&ahead));
    assert!(number(&place.open().await, "SELECT COUNT(*) FROM weft_log").await.unwrap() < 10_000);

    increment(&behind).await;
    assert_eq!(feed.next().await.unwrap().revision, 10_003);
}

async fn a_new_epoch_makes_a_replica_load_everything_again(place: Place) {
    let ledger = open(&place).await;
    put(&ledger, "lost", 1).await.unwrap();
    let mut feed = ledger.feed();
    let restore = "UPDATE weft_ledgers SET epoch = 'restored'; DELETE FROM weft_records";
    execute(&place.open().await, restore).await.unwrap();
    assert!(feed.next().await.is_none());
    assert_eq!((contents(&ledger).len(), &*ledger.read().epoch), (0, "restored"));
}

async fn a_reader_that_lags_is_told_so(place: Place) {
    let ledger = open(&place).await;
    let mut feed = ledger.feed();
    for _ in 0..1100 {
        increment(&ledger).await;
    }
    assert!(feed.next().await.is_none());
    assert!(tokio::time::timeout(Duration::ZERO, feed.next()).await.is_err(), "nothing stale follows");
}

async fn a_commit_that_fails_changes_nothing(place: Place) {
    let (ledger, database) = (open(&place).await, place.open().await);
    execute(&database, "ALTER TABLE weft_records RENAME TO away").await.unwrap();
    assert!(matches!(put(&ledger, "lost", 1).await, Err(StoreError::Sql(_))));
    assert_eq!(contents(&ledger), []);

    execute(&database, "ALTER TABLE away RENAME TO weft_records").await.unwrap();
    put(&ledger, "kept", 2).await.unwrap();
    assert_eq!((contents(&ledger), ledger.read().revision), (vec![("kept".to_owned(), 2)], 1));
}

async fn ledgers_in_one_database_are_apart(place: Place) {
    let other = async || Numbers::open(place.open().await, "others").await.unwrap();
    put(&other().await, "same", 1).await.unwrap();
    let ledger = open(&place).await;
    put(&ledger, "same", 2).await.unwrap();
    ledger.write(|transaction| transaction.delete(key("same"))).await.unwrap();
    assert_eq!(contents(&other().await), [("same".to_owned(), 1)]);
}

async fn a_damaged_record_is_named(place: Place) {
    put(&open(&place).await, "name", 1).await.unwrap();
    let database = place.open().await;
    execute(&database, "UPDATE weft_records SET key = 'groupless'").await.unwrap();
    let error = Numbers::open(database, "numbers").await.err();
    assert!(matches!(&error, Some(StoreError::Damaged(key)) if key == "groupless"), "{error:?}");
}
