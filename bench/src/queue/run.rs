//! Producers and consumers at work on one topic.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{interval, sleep, timeout};

use super::client::Client;
use super::plan::{DELAY, Pace, Plan};
use super::record::Record;
use crate::process::own_cpu_time;

/// A queue that gets nothing done for this long has lost a job, or hangs.
pub const STALL: Duration = Duration::from_secs(30);
/// Lets the server see that the consumers are gone, so that none takes a job of the next run.
const SETTLE: Duration = Duration::from_millis(50);
const FILL_BATCH: u64 = 1_000;
const FILL_CALLS: usize = 4;

pub async fn drive(client: &impl Client, plan: Plan) -> Result<Record> {
    let mut run = Run::default();
    run.consume(client, plan.consumers, plan.batch).await?;
    let started = Started::now()?;
    let goes_on = move || started.time.elapsed() < plan.length;
    match plan.pace {
        Pace::FlatOut(producers) => {
            for _ in 0..producers {
                run.producers.spawn_local(run.shared.clone().produce(client.another().await?, plan, goes_on));
            }
        }
        Pace::PerSecond(rate) => run.pace(client, rate, goes_on).await?,
    }
    run.drain(started).await
}

/// The wall clock in whole milliseconds, which is as fine as BullMQ's due times are.
pub fn due_in(delay: Duration) -> Result<Duration> {
    Ok(Duration::from_millis((UNIX_EPOCH.elapsed()? + delay).as_millis() as u64))
}

#[derive(Clone, Copy)]
pub struct Started {
    time: Instant,
    cpu: Duration,
}

impl Started {
    pub fn now() -> Result<Self> {
        Ok(Self { time: Instant::now(), cpu: own_cpu_time()? })
    }
}

#[derive(Default)]
pub struct Run {
    shared: Rc<Shared>,
    producers: JoinSet<Result<()>>,
    consumers: JoinSet<Result<()>>,
}

#[derive(Default)]
struct Shared {
    record: RefCell<Record>,
    finished: Notify,
}

impl Run {
    pub async fn consume(&mut self, client: &impl Client, consumers: usize, batch: usize) -> Result<()> {
        for _ in 0..consumers {
            self.consumers.spawn_local(self.shared.clone().consume(client.another().await?, batch));
        }
        Ok(())
    }

    pub async fn pace(&mut self, client: &impl Client, rate: u32, goes_on: impl Fn() -> bool) -> Result<()> {
        let mut ticks = interval(Duration::from_secs(1) / rate);
        while goes_on() {
            ticks.tick().await;
            let (mut client, serials, due) = (client.another().await?, self.shared.claim(1), due_in(DELAY)?);
            self.producers.spawn_local(async move { client.push(serials, Some(due)).await });
        }
        Ok(())
    }

    /// Stores jobs as fast as it can. `due` gives a batch's time from its first number.
    pub async fn fill(
        &mut self,
        client: &impl Client,
        jobs: u64,
        due: impl Fn(u64) -> Duration,
    ) -> Result<()> {
        for first in (0..jobs).step_by(FILL_BATCH as usize) {
            let serials = self.shared.claim(FILL_BATCH.min(jobs - first));
            let (mut client, due) = (client.another().await?, due(first));
            self.producers.spawn_local(async move {
                timeout(STALL, client.push(serials, Some(due))).await.context("a push hung")?
            });
            join_down_to(&mut self.producers, FILL_CALLS - 1).await?;
        }
        join_down_to(&mut self.producers, 0).await
    }

    /// Waits until the producers have ended and all their jobs are finished.
    pub async fn drain(mut self, started: Started) -> Result<Record> {
        let drained = async {
            join_down_to(&mut self.producers, 0).await?;
            self.shared.until_at_most(0).await;
            anyhow::Ok(())
        };
        tokio::select! {
            result = drained => result?,
            result = self.shared.watch() => result?,
            Some(ended) = self.consumers.join_next() => ended??,
        }
        let (took, load_cpu) = (started.time.elapsed(), own_cpu_time()? - started.cpu);
        self.consumers.shutdown().await;
        sleep(SETTLE).await;
        Record { took, load_cpu, ..self.shared.record.take() }.checked()
    }
}

async fn join_down_to(tasks: &mut JoinSet<Result<()>>, left: usize) -> Result<()> {
    while tasks.len() > left {
        tasks.join_next().await.transpose()?.transpose()?;
    }
    Ok(())
}

impl Shared {
    fn claim(&self, jobs: u64) -> Range<u64> {
        let mut record = self.record.borrow_mut();
        record.pushed += jobs;
        record.pushed - jobs..record.pushed
    }

    fn finished(&self) -> usize {
        self.record.borrow().finished.len()
    }

    async fn until_at_most(&self, unfinished: usize) {
        while self.record.borrow().pushed > (self.finished() + unfinished) as u64 {
            self.finished.notified().await;
        }
    }

    /// Ends only with an error.
    async fn watch(&self) -> Result<()> {
        loop {
            let before = self.finished();
            sleep(STALL).await;
            ensure!(self.finished() > before, "jobs were never finished");
        }
    }

    async fn produce(
        self: Rc<Self>,
        mut client: impl Client,
        plan: Plan,
        goes_on: impl Fn() -> bool,
    ) -> Result<()> {
        while goes_on() {
            client.push(self.claim(plan.batch as u64), None).await?;
            self.until_at_most(plan.lead()).await;
        }
        Ok(())
    }

    /// Ends only with an error.
    async fn consume(self: Rc<Self>, mut client: impl Client, batch: usize) -> Result<()> {
        loop {
            let (bodies, receipts): (Vec<_>, Vec<_>) = client.take(batch).await?.into_iter().unzip();
            let arrived = UNIX_EPOCH.elapsed()?.as_secs_f64();
            if bodies.is_empty() {
                continue;
            }
            client.finish(receipts).await?;
            let mut record = self.record.borrow_mut();
            for body in bodies {
                record.finished.push(body.serial);
                record.lateness.extend(body.due.map(|due| (arrived - due.as_secs_f64()) * 1e3));
            }
            self.finished.notify_waiters();
        }
    }
}
