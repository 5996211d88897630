//! One suite, run on every store, and what is special about Redis.

#![allow(clippy::unwrap_used, unreachable_pub)]

/// Makes a test on each store of each function that takes a `Place`.
macro_rules! on_every_store {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[tokio::test]
            async fn $test() {
                crate::support::in_time(super::$test(crate::support::Place::sqlite())).await;
            })*
        }
        on_shared_stores!($($test),*);
    };
}

/// The same, on the stores that several processes can use.
macro_rules! on_shared_stores {
    ($($test:ident),* $(,)?) => {
        on_shared_stores!(postgres: $($test),*);
        on_shared_stores!(redis: $($test),*);
        on_shared_stores!(sentinel: $($test),*);
        on_shared_stores!(cluster: $($test),*);
    };
    ($store:ident: $($test:ident),*) => {
        mod $store {
            $(#[tokio::test]
            #[ignore = "needs PostgreSQL or Redis: run scripts/check servers"]
            async fn $test() {
                crate::support::in_time(super::$test(crate::support::Place::$store().await)).await;
            })*
        }
    };
}

mod by_id;
mod consuming;
mod dead;
mod limits;
mod on_redis;
mod popping;
mod pushing;
mod receipts;
mod replicas;
mod retries;
mod support;
mod topics;
mod worker;
