//! Migrations, and rolling a release back.

use futures_util::future::join_all;
use weft_store::{Migration, StoreError};

use crate::{Place, execute, number};

on_both!(
    each_step_runs_once,
    replicas_that_start_together_migrate_once,
    an_older_binary_runs_on_a_schema_that_only_grew,
    an_older_binary_refuses_a_schema_after_a_breaking_step,
    a_step_that_fails_leaves_nothing_behind,
    each_service_counts_its_own_steps,
);

const CREATE: Migration =
    Migration::compatible("CREATE TABLE things (id BIGINT, body BYTEA); INSERT INTO things (id) VALUES (1)");
const ADD: Migration = Migration::compatible("ALTER TABLE things ADD COLUMN size BIGINT DEFAULT 7");
const DROP: Migration = Migration::breaking("ALTER TABLE things DROP COLUMN body");
const COUNT: &str = "SELECT COUNT(*) FROM things";

async fn each_step_runs_once(place: Place) {
    place.store.open("test", &[CREATE]).await.unwrap();
    place.store.open("test", &[CREATE, ADD]).await.unwrap();
    let database = place.store.open("test", &[CREATE, ADD]).await.unwrap();
    assert_eq!(number(&database, "SELECT COUNT(*) FROM things WHERE size = 7").await.unwrap(), 1);
}

async fn replicas_that_start_together_migrate_once(place: Place) {
    for database in join_all((0..6).map(|_| place.store.open("test", &[CREATE, ADD]))).await {
        assert_eq!(number(&database.unwrap(), COUNT).await.unwrap(), 1);
    }
}

async fn an_older_binary_runs_on_a_schema_that_only_grew(place: Place) {
    place.store.open("test", &[CREATE, ADD]).await.unwrap();
    let older = place.store.open("test", &[CREATE]).await.unwrap();
    execute(&older, "INSERT INTO things (id) VALUES (2)").await.unwrap();
    let newer = place.store.open("test", &[CREATE, ADD]).await.unwrap();
    assert_eq!(number(&newer, COUNT).await.unwrap(), 2);
}

async fn an_older_binary_refuses_a_schema_after_a_breaking_step(place: Place) {
    place.store.open("test", &[CREATE, DROP, ADD]).await.unwrap();
    let refusal = place.store.open("test", &[CREATE]).await.err();
    assert!(matches!(refusal, Some(StoreError::TooOld { component: "test", needed: 2 })), "{refusal:?}");
    place.store.open("test", &[CREATE, DROP]).await.unwrap();
}

async fn a_step_that_fails_leaves_nothing_behind(place: Place) {
    let broken = Migration::compatible("INSERT INTO things (id) VALUES (2); INSERT INTO nowhere VALUES (1)");
    assert!(matches!(place.store.open("test", &[CREATE, broken]).await, Err(StoreError::Sql(_))));
    let database = place.store.open("test", &[CREATE, ADD]).await.unwrap();
    assert_eq!(number(&database, COUNT).await.unwrap(), 1);
}

async fn each_service_counts_its_own_steps(place: Place) {
    place.store.open("one", &[CREATE, DROP]).await.unwrap();
    let other = place.store.open("other", &[Migration::compatible("CREATE TABLE others (id BIGINT)")]).await;
    assert_eq!(number(&other.unwrap(), "SELECT COUNT(*) FROM others").await.unwrap(), 0);
}
