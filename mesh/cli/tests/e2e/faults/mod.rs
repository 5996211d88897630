//! Two control replicas and two gateways on PostgreSQL and Redis meet every kind of fault, under load.
//!
//! `WEFT_FAULT_SEED` decides the faults' order and timing. `WEFT_FAULT_TIME`, such as `20m`, repeats them
//! for that long, and checks that memory and open files stay flat.

mod cluster;
mod fault;
mod footprint;
mod journal;
mod leftovers;
mod link;
mod load;

use std::env;

use self::{
    cluster::Cluster,
    fault::Fault,
    footprint::Footprints,
    journal::{Journal, Phase, Work},
    load::{Scene, Workloads},
};
use crate::support::*;

/// There are two of each: replicas, gateways, and their links to each store.
const SIDES: [usize; 2] = [0, 1];

/// How long work may stand still, or a watcher lag, once nothing keeps it back.
const RECOVERY: Duration = secs(30);

struct Seed(u64);

impl Drop for Seed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("repeat this run with WEFT_FAULT_SEED={}", self.0);
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL's and Redis's programs, and takes minutes: run scripts/check faults"]
async fn every_promise_holds_through_every_fault() {
    let seed = Seed(env::var("WEFT_FAULT_SEED").map_or(1, |seed| seed.parse().expect("WEFT_FAULT_SEED")));
    let time = env::var("WEFT_FAULT_TIME").ok();
    let time = time.map(|time| weft_proto::units::parse_duration(&time).expect("WEFT_FAULT_TIME"));
    let mut cluster = Box::pin(Cluster::start()).await;
    let scene = Scene::of(&cluster).await;
    let load = Box::pin(Workloads::prepare(&scene)).await;
    let trial = Trial { cluster: &mut cluster, journal: &scene.journal, load: &load };
    tokio::select! {
        () = Box::pin(trial.run(fastrand::Rng::with_seed(seed.0), time)) => {}
        () = load.run() => unreachable!("the load never ends"),
    }
}

struct Trial<'a> {
    cluster: &'a mut Cluster,
    journal: &'a Journal,
    load: &'a Workloads<'a>,
}

impl Trial<'_> {
    async fn run(mut self, mut random: fastrand::Rng, time: Option<Duration>) {
        let (started, mut footprints) = (Instant::now(), Footprints::default());
        self.journal.progress(&Work::ALL).await;
        self.load.audit().await;
        for round in 1.. {
            for fault in Fault::round(round, &mut random) {
                let fault = fault.aimed_at(self.cluster.busier_replica(ms(random.u64(300..1000))).await);
                self.endure(fault, fault.length(&mut random)).await;
                footprints.note(round, self.cluster);
            }
            self.journal.assert_enough(round);
            let Some(time) = time else { break };
            footprints.print_round(round, started.elapsed());
            if started.elapsed() >= time && round >= footprint::FEWEST_ROUNDS {
                footprints.assert_flat(round);
                break;
            }
        }
        // New replicas know only what PostgreSQL has kept.
        self.endure(Fault::KillReplicas, Duration::ZERO).await;
        self.load.assert_complete().await;
        self.journal.print_totals();
    }

    async fn endure(&mut self, fault: Fault, length: Duration) {
        let (began, journal) = (Instant::now(), self.journal);
        println!("{fault:?} for {length:.1?}");
        journal.forget_standstills();
        journal.enter(Phase::Starting(fault));
        self.cluster.strike(fault);
        journal.enter(Phase::Lasting(fault));
        tokio::join!(sleep(length), journal.progress(fault.spared_work()));

        journal.enter(Phase::Ending(fault));
        self.cluster.mend(fault).await;
        journal.enter(Phase::Recovering(fault));
        let ended = Instant::now();
        journal.progress(&Work::ALL).await;
        let (working, standstills) = (ended.elapsed(), journal.standstills());
        self.load.audit().await;
        self.cluster.shares_quotas().await;
        journal.enter(Phase::Calm);

        println!(
            "    lasted {:.1?}; then all work was done within {working:.1?}, and audited within {:.1?}",
            ended - began,
            ended.elapsed()
        );
        println!("    stood still: {standstills}");
    }
}
