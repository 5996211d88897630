//! Closed-loop load: each reply sets off the next call or message.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::process::Process;
use crate::sample::Sample;
use crate::tally::Tally;

/// A call that is still unanswered this long after the load stops has failed.
pub const PATIENCE: Duration = Duration::from_secs(5);

pub struct Load {
    progress: Rc<Progress>,
    callers: JoinSet<()>,
}

/// What the callers share.
pub struct Progress {
    serial: Cell<u64>,
    stopping: Cell<bool>,
    tally: RefCell<Tally>,
}

impl Progress {
    pub fn next_serial(&self) -> u64 {
        self.serial.replace(self.serial.get() + 1)
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.get()
    }

    pub fn succeed(&self, took: Duration) {
        self.tally.borrow_mut().succeed(took);
    }
}

impl Load {
    pub fn new() -> Result<Self> {
        let tally = RefCell::new(Tally::new()?);
        let progress = Rc::new(Progress { serial: Cell::new(0), stopping: Cell::new(false), tally });
        Ok(Self { progress, callers: JoinSet::new() })
    }

    /// Adds a caller, which repeats `call` until the load stops.
    pub fn repeat(&mut self, mut call: impl AsyncFnMut(&Progress) -> Result<()> + 'static) {
        let progress = self.progress.clone();
        self.callers.spawn_local(async move {
            while !progress.is_stopping() {
                if let Err(error) = call(&progress).await {
                    progress.tally.borrow_mut().fail(error);
                    // A dead connection fails at once, and would never let another task run.
                    sleep(Duration::from_millis(10)).await;
                }
            }
        });
    }

    pub fn tally(&self) -> &RefCell<Tally> {
        &self.progress.tally
    }

    pub async fn window(&self, server: &Process, length: Duration) -> Result<Sample> {
        self.during(server, async { sleep(length).await }).await
    }

    /// A window that lasts as long as `work`.
    pub async fn during(&self, server: &Process, work: impl Future<Output = ()>) -> Result<Sample> {
        let members = server.members()?;
        // The load runs on this thread, so it stands still while the counts and clocks are read.
        self.tally().borrow_mut().latency.reset();
        let (opened, cpu_before) = (Instant::now(), members.cpu_time()?);
        work.await;
        let (window, cpu) = (opened.elapsed(), members.cpu_time()?.saturating_sub(cpu_before));

        let tally = self.tally().borrow();
        let count = tally.latency.len() as f64;
        Ok(Sample {
            cpu_micros: cpu.as_secs_f64() * 1e6 / count,
            per_second: count / window.as_secs_f64(),
            p50_micros: tally.micros_at(0.5),
            p99_micros: tally.micros_at(0.99),
            peak_mib: members.peak_resident_mib()?,
            busy: cpu.div_duration_f64(window),
            failed: tally.failed,
        })
    }

    /// Lets the calls in flight end, and counts those that hang as failed.
    pub async fn finish(&mut self) {
        self.progress.stopping.set(true);
        let _ = timeout(PATIENCE, async { while self.callers.join_next().await.is_some() {} }).await;
        for _ in 0..self.callers.len() {
            self.tally().borrow_mut().fail(anyhow!("a call was never answered"));
        }
        self.callers.shutdown().await;
    }

    /// Reports the finished load's failures, and adds them to the sample of its window.
    pub fn conclude(self, sample: Sample, label: &str) -> Result<Sample> {
        let tally = self.tally().borrow();
        if let Some(error) = &tally.first_failure {
            eprintln!("{label}: {} failed; the first: {error:#}", tally.failed);
        }
        ensure!(sample.per_second > 0.0, "nothing succeeded in the window");
        Ok(Sample { failed: tally.failed, ..sample })
    }
}
