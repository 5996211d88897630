//! 100,000 jobs go through while the server, its store and its consumers are killed.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    time::SystemTime,
};

use futures_util::future::join_all;
use tokio_stream::StreamExt;
use weft_client::{
    Mesh,
    queue::{NewJob, Queue},
};
use weft_proto::queue::{ConsumeRequest, FinishRequest, Job};

use super::{counts, pop, receipts, servers::Server};
use crate::support::*;

const TOPIC: &str = "numbers";
const JOBS: usize = 100_000;
const BATCH: usize = 250;
const KILLS: usize = 6;
const TTR: Duration = secs(2);

struct Delivery {
    attempt: i32,
    received: SystemTime,
    end: SystemTime,
    is_finished: bool,
}

#[derive(Default)]
struct Ledger {
    /// Keeps the producers from being done before the last kill.
    allowed: Cell<usize>,
    sent: Cell<usize>,
    acknowledged: Cell<usize>,
    not_before: RefCell<BTreeMap<usize, SystemTime>>,
    /// By number and time of creation: a push whose reply was lost is sent again, and makes a new job
    /// if the first has been finished meanwhile.
    deliveries: RefCell<BTreeMap<(usize, SystemTime), Vec<Delivery>>>,
    /// By a consumer that lived to do its work.
    handled: RefCell<BTreeSet<usize>>,
    dropped: Cell<usize>,
}

fn time(stamp: Option<prost_types::Timestamp>) -> SystemTime {
    stamp.unwrap().try_into().unwrap()
}

fn delay(number: usize) -> Duration {
    ms(number as u64 % 5 * 100)
}

async fn produce(queue: &Queue, ledger: &Ledger) {
    while ledger.sent.get() < JOBS {
        if ledger.sent.get() >= ledger.allowed.get() {
            sleep(ms(5)).await;
            continue;
        }
        let (first, now) = (ledger.sent.replace(ledger.sent.get() + BATCH), SystemTime::now());
        let numbers = first..first + BATCH;
        ledger.not_before.borrow_mut().extend(numbers.clone().map(|number| (number, now + delay(number))));
        let job = |number: usize| {
            NewJob::text(TOPIC, "").id(number.to_string()).delay(delay(number)).ttr(TTR).retries(1000)
        };
        queue.push_all(numbers.map(job)).await.unwrap();
        ledger.acknowledged.update(|count| count + BATCH);
    }
}

/// One consumer's life, on a connection of its own. It ends with an error, or in the middle of its jobs.
async fn consume(mesh: SocketAddr, ledger: &Ledger, streams: bool) -> Result<(), Status> {
    let queue = Mesh::at(mesh.to_string()).build().unwrap().queue();
    let (batches, mut stream) = (fastrand::usize(1..=20), None);
    if streams {
        let first = ConsumeRequest { topic: TOPIC.into(), count: 500, ..Default::default() };
        let requests = tokio_stream::once(first).chain(tokio_stream::pending());
        stream = Some(queue.service().consume(requests).await?.into_inner());
    }
    let mut credit = 500;
    for batch in 1..=batches {
        let jobs = match &mut stream {
            Some(_) if credit == 0 => break,
            Some(stream) => {
                let jobs = stream.message().await?.unwrap().jobs;
                credit -= jobs.len();
                jobs
            }
            None => pop(&queue, TOPIC, 200, secs(5)).await?,
        };
        let (received, key) =
            (SystemTime::now(), |job: &Job| (job.id.parse().unwrap(), time(job.create_time)));
        for job in &jobs {
            let delivery =
                Delivery { attempt: job.attempt, received, end: time(job.end_time), is_finished: false };
            ledger.deliveries.borrow_mut().entry(key(job)).or_default().push(delivery);
        }
        if batch == batches {
            ledger.dropped.update(|count| count + jobs.len());
            break;
        }
        ledger.handled.borrow_mut().extend(jobs.iter().map(|job| key(job).0));
        let reply = queue.service().finish(FinishRequest { receipts: receipts(&jobs) }).await?.into_inner();
        let mut deliveries = ledger.deliveries.borrow_mut();
        for job in jobs.iter().filter(|job| !reply.stale_receipts.contains(&job.receipt)) {
            let own =
                deliveries.get_mut(&key(job)).unwrap().iter_mut().find(|own| own.attempt == job.attempt);
            own.unwrap().is_finished = true;
        }
    }
    Ok(())
}

async fn survives(settings: &str, mut store: Option<Server>) {
    let (mut weft, ledger) = (Weft::up(settings).await, Ledger::default());
    let (queue, mesh) = (weft.client().queue(), weft.mesh);
    let killing = async {
        for kill in 1..=KILLS {
            let mark = kill * JOBS / (KILLS + 1);
            ledger.allowed.set(mark + JOBS / 10);
            within(secs(120), "the pushes go on", async || ledger.acknowledged.get() >= mark).await;
            match &mut store {
                Some(store) if kill % 2 == 0 => store.restart().await,
                _ => weft.restart().await,
            }
        }
        ledger.allowed.set(JOBS);
    };
    let driving = async {
        tokio::join!(killing, join_all((0..4).map(|_| produce(&queue, &ledger))));
        within(secs(120), "the topic is empty", async || {
            sleep(ms(200)).await;
            counts(&queue, TOPIC).await.is_ok_and(|counts| counts == [0; 4])
        })
        .await;
    };
    let consuming = join_all([false, true, false, true].map(async |streams| {
        loop {
            if consume(mesh, &ledger, streams).await.is_err() {
                sleep(ms(20)).await;
            }
        }
    }));
    tokio::select! {
        () = driving => {}
        _ = consuming => {}
    }

    assert_eq!((ledger.acknowledged.get(), ledger.handled.take().len()), (JOBS, JOBS));
    assert!(ledger.dropped.get() > 0);
    let not_before = ledger.not_before.take();
    for ((number, _), mut deliveries) in ledger.deliveries.take() {
        deliveries.sort_by_key(|delivery| delivery.attempt);
        let was_reserved = |delivery: &Delivery| delivery.received.min(delivery.end - TTR);
        assert!(was_reserved(&deliveries[0]) >= not_before[&number], "{number} came early");
        for [one, next] in deliveries.array_windows() {
            assert!(
                one.attempt < next.attempt && was_reserved(next) >= one.end,
                "{number} had two consumers"
            );
            assert!(!one.is_finished, "{number} came again after it was finished");
        }
    }
}

#[tokio::test]
#[ignore = "is slow: run scripts/check servers"]
async fn on_sqlite_every_job_comes_and_none_early_or_to_two_consumers() {
    survives("", None).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn on_postgres_every_job_comes_and_none_early_or_to_two_consumers() {
    let postgres = Server::postgres().await;
    survives(&format!("database: {}", postgres.url), Some(postgres)).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn on_redis_every_job_comes_and_none_early_or_to_two_consumers() {
    let redis = Server::redis().await;
    survives(&format!("queue: {{store: redis, redis: '{}'}}", redis.url), Some(redis)).await;
}
