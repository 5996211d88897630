//! The cost of keeping many instances registered.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::{Instant, sleep, sleep_until};

use super::census;
use super::client::{Client, Renewal};
use super::instance::Instance;
use super::options::Options;
use super::report::{self, Row};
use super::server::{Server, Servers};
use crate::load::{Load, Progress};
use crate::sample::Sample;

/// Weft's default, which its clients renew three times.
const LEASE: Duration = Duration::from_secs(10);
const PERIOD: Duration = Duration::from_nanos(LEASE.as_nanos() as u64 / 3);
/// Instances join over this many periods, so that a slow server has time to renew the first ones.
const JOINING_PERIODS: usize = 3;
/// A server that has not taken them all by then is measured as it is.
const JOINING_LIMIT: Duration = Duration::from_secs(45);

/// What the renewers share.
#[derive(Default)]
struct Fleet {
    yet_to_join: Cell<usize>,
    evicted: Cell<usize>,
}

struct Outcome {
    sample: Sample,
    /// Instances that had not joined when the window opened.
    late: usize,
    evicted: usize,
    stored: usize,
}

pub async fn compare(servers: &Servers, options: &Options) -> Result<()> {
    let instances = options.instances as usize;
    let connections = instances.min(options.connections.into());
    let (mut rows, mut notes, mut is_weft_right) = (Vec::new(), String::new(), true);
    for kind in options.kinds() {
        eprintln!("{kind}: {instances} renewing instances");
        let trial = async |server: &Server| {
            notes += &servers.warm_up(server, async |client, it| client.renew(it).await.map(drop)).await?;
            measure(server, instances, connections, options.hold).await
        };
        let Outcome { sample, late, evicted, stored } = match servers.with(kind, trial).await {
            Err(error) if kind.peer().is_none() => {
                // The lines after the first are its log.
                let cause = error.to_string();
                notes +=
                    &format!("- {kind} **gave no result**: {}\n", cause.lines().next().unwrap_or_default());
                continue;
            }
            outcome => outcome?,
        };
        notes += &format!("- {kind} evicted {evicted} instances, and listed {stored} at the end\n");
        if late > 0 {
            notes += &format!("- {kind} had **yet to register {late} instances** when the window opened\n");
        }
        // A peer that cannot keep up is a result, not a fault of the run.
        is_weft_right &=
            kind.peer().is_none() || (stored, late, evicted, sample.failed) == (instances, 0, 0, 0);
        let mut row = Row::new(kind);
        row.samples.push(sample);
        rows.push(row);
    }

    let (offered, hold) = (instances as f64 / PERIOD.as_secs_f64(), options.hold);
    println!(
        "### Renew: {instances} instances on {connections} connections, {offered:.0} renewals/s for {hold:?}\n"
    );
    report::print_table("renewal", &rows);
    println!("{notes}");
    ensure!(is_weft_right, "Weft lost an instance or failed a renewal");
    Ok(())
}

async fn measure(server: &Server, instances: usize, connections: usize, hold: Duration) -> Result<Outcome> {
    let mut clients = Vec::new();
    for _ in 0..connections {
        clients.push(server.connect().await?);
    }
    let fleet = Rc::new(Fleet { yet_to_join: instances.into(), ..Fleet::default() });
    let (mut load, started) = (Load::new()?, Instant::now());
    for (first, client) in clients.into_iter().enumerate() {
        let numbers = (first..instances).step_by(connections);
        let mut renewer = Renewer {
            client,
            fleet: fleet.clone(),
            instances: numbers.map(|number| (Instance::new(number, LEASE), false)).collect(),
            turn: 0,
            due: started + PERIOD * first as u32 / instances as u32,
        };
        load.repeat(async move |progress| renewer.take_turn(progress).await);
    }
    while fleet.yet_to_join.get() > 0 && started.elapsed() < JOINING_LIMIT {
        sleep(Duration::from_millis(20)).await;
    }

    let late = fleet.yet_to_join.get();
    let sample = load.window(&server.process, hold).await?;
    let stored = census::take(server, instances).await?;
    load.finish().await;
    let sample = load.conclude(sample, &server.kind.to_string())?;
    Ok(Outcome { sample, late, evicted: fleet.evicted.get(), stored })
}

/// Gives the instances of one connection evenly spaced turns, one each period.
struct Renewer {
    client: Client,
    fleet: Rc<Fleet>,
    /// Each with whether it has joined.
    instances: Vec<(Instance, bool)>,
    turn: usize,
    due: Instant,
}

impl Renewer {
    async fn take_turn(&mut self, progress: &Progress) -> Result<()> {
        sleep_until(self.due).await;
        let (count, fleet, started) = (self.instances.len(), &self.fleet, Instant::now());
        let (period, index, gap) = (self.turn / count, self.turn % count, PERIOD / count as u32);
        self.turn += 1;
        self.due += gap;
        // Time lost to registrations is not made up, or the window would open with a burst.
        while fleet.yet_to_join.get() > 0 && self.due < started {
            self.due += gap;
        }

        let (instance, has_joined) = &mut self.instances[index];
        if *has_joined {
            match self.client.renew(instance).await? {
                Renewal::Extended => progress.succeed(started.elapsed()),
                Renewal::Evicted => {
                    fleet.evicted.update(|evicted| evicted + 1);
                    self.client.register(instance).await?;
                }
            }
        } else if index % JOINING_PERIODS <= period {
            self.client.register(instance).await?;
            *has_joined = true;
            fleet.yet_to_join.update(|left| left - 1);
        }
        Ok(())
    }
}
