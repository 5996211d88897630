//! A million jobs fall due at once.

use std::{
    cell::{Cell, RefCell},
    time::SystemTime,
};

use futures_util::future::join_all;
use weft_client::queue::NewJob;
use weft_proto::queue::FinishRequest;

use super::{counts, pop, receipts};
use crate::support::*;

const JOBS: usize = 1_000_000;
/// Far less than the flood takes to drain. The benchmark has the real figure.
const STARVED: Duration = secs(3);

#[tokio::test]
#[ignore = "is slow: run scripts/check servers"]
async fn a_million_due_jobs_drain_while_another_topic_stays_on_time() {
    let weft = Weft::up("").await;
    let (queue, other, due) = (weft.client().queue(), weft.client().queue(), SystemTime::now());
    let filling = [0, 1].map(async |half| {
        for first in (half * 1000..JOBS).step_by(2000) {
            let job = |number| NewJob::text("flood", "").id(format!("{number:07}")).at(due);
            queue.push_all((first..first + 1000).map(job)).await.unwrap();
        }
    });
    join_all(filling).await;
    assert_eq!(counts(&queue, "flood").await.unwrap(), [0, JOBS as u32, 0, 0]);

    let (deliveries, is_drained) = (RefCell::new(vec![0_u8; JOBS]), Cell::new(false));
    let consumers = [(); 4].map(async |()| {
        while let jobs = pop(&queue, "flood", 1000, ms(0)).await.unwrap()
            && !jobs.is_empty()
        {
            jobs.iter().for_each(|job| deliveries.borrow_mut()[job.id.parse::<usize>().unwrap()] += 1);
            queue.service().finish(FinishRequest { receipts: receipts(&jobs) }).await.unwrap();
        }
        is_drained.set(true);
    });
    let ticking = async {
        let mut waits = Vec::new();
        while !is_drained.get() {
            let started = Instant::now();
            let id = other.push(NewJob::text("ticks", "").delay(ms(50)).ttr(secs(3600))).await.unwrap().id;
            assert_eq!(pop(&other, "ticks", 1, PATIENCE).await.unwrap()[0].id, id);
            waits.push(started.elapsed());
        }
        waits
    };
    let (_, waits) = tokio::join!(join_all(consumers), ticking);
    assert!(deliveries.take().iter().all(|&count| count == 1));
    assert_eq!(counts(&queue, "flood").await.unwrap(), [0; 4]);
    assert!(waits.len() >= 10 && waits.iter().all(|wait| (ms(50)..STARVED).contains(wait)), "{waits:?}");
}
