//! Which fault was in force when, and how much work got done.

use std::{cell::RefCell, collections::BTreeMap};

use tokio::time::timeout;

use super::{RECOVERY, fault::Fault};
use crate::support::*;

/// The deadline that the load gives each of its calls.
const DEADLINE: Duration = secs(10);
/// Longer than any work pauses by itself.
const STANDSTILL: Duration = ms(2500);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Calm,
    Starting(Fault),
    Lasting(Fault),
    Ending(Fault),
    /// Until the audit has passed.
    Recovering(Fault),
}

impl Phase {
    pub fn fault(self) -> Option<Fault> {
        match self {
            Self::Calm => None,
            Self::Starting(fault) | Self::Lasting(fault) | Self::Ending(fault) | Self::Recovering(fault) => {
                Some(fault)
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    GatewayCall,
    CallWithLogin,
    DirectCall,
    QuotaWindow,
    Registration,
    Deregistration,
    Publish,
    Push,
    Delivery,
    SignUp,
    Login,
    Logout,
    Token,
    Revocation,
}

use Work::*;

impl Work {
    pub const WITHOUT_CONTROL_PLANE: [Self; 4] = [GatewayCall, CallWithLogin, DirectCall, QuotaWindow];

    pub const ALL: [Self; 14] = [
        GatewayCall,
        CallWithLogin,
        DirectCall,
        QuotaWindow,
        Registration,
        Deregistration,
        Publish,
        Push,
        Delivery,
        SignUp,
        Login,
        Logout,
        Token,
        Revocation,
    ];

    /// The least that a round must have had acknowledged.
    fn fewest(self) -> usize {
        match self {
            GatewayCall | CallWithLogin | DirectCall => 500,
            Registration | Deregistration | Publish | Push | Delivery => 100,
            QuotaWindow | SignUp | Login | Logout | Token | Revocation => 25,
        }
    }
}

struct Count {
    done: usize,
    failed: usize,
    last_failure: Option<Status>,
    /// When the latest that succeeded began, and when it ended.
    last: (Instant, Instant),
    longest_gap: Duration,
}

pub struct Journal {
    phases: RefCell<Vec<(Instant, Phase)>>,
    counts: RefCell<BTreeMap<Work, Count>>,
}

impl Journal {
    pub fn new() -> Self {
        let now = Instant::now();
        let count = || Count {
            done: 0,
            failed: 0,
            last_failure: None,
            last: (now, now),
            longest_gap: Duration::ZERO,
        };
        let counts = BTreeMap::from(Work::ALL.map(|work| (work, count())));
        Self { phases: vec![(now, Phase::Calm)].into(), counts: counts.into() }
    }

    pub fn enter(&self, phase: Phase) {
        self.phases.borrow_mut().push((Instant::now(), phase));
    }

    /// The phases from that time to now.
    pub fn phases_since(&self, time: Instant) -> Vec<Phase> {
        let phases = self.phases.borrow();
        let first = phases.iter().rposition(|(began, _)| *began <= time).unwrap();
        phases[first..].iter().map(|(_, phase)| *phase).collect()
    }

    pub fn has_seen(&self, since: Instant, is_it: impl Fn(Fault) -> bool) -> bool {
        self.phases_since(since).into_iter().filter_map(Phase::fault).any(is_it)
    }

    /// Whether this gateway was dead or not yet ready at any time since then.
    pub fn was_gateway_down(&self, side: usize, since: Instant) -> bool {
        let (kill, phases) = (Fault::KillGateway(side), self.phases_since(since));
        phases.into_iter().any(|phase| phase.fault() == Some(kill) && phase != Phase::Recovering(kill))
    }

    /// Makes a call within the deadline, and counts it.
    pub async fn attempt<T>(
        &self,
        work: Work,
        call: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Status> {
        let (began, reply) = (Instant::now(), timeout(DEADLINE, call).await);
        let reply = reply.unwrap_or_else(|_| Err(Status::deadline_exceeded("no answer")));
        match &reply {
            Ok(_) => self.done(work, began),
            Err(status) => {
                let mut counts = self.counts.borrow_mut();
                let count = counts.get_mut(&work).unwrap();
                (count.failed, count.last_failure) = (count.failed + 1, Some(status.clone()));
            }
        }
        reply
    }

    pub fn done(&self, work: Work, began: Instant) {
        let mut counts = self.counts.borrow_mut();
        let count = counts.get_mut(&work).unwrap();
        count.done += 1;
        count.longest_gap = count.longest_gap.max(count.last.1.elapsed());
        count.last = (began, Instant::now());
    }

    /// Waits until some work of each of these kinds has begun and succeeded.
    pub async fn progress(&self, works: &[Work]) {
        let since = Instant::now();
        for work in works {
            while self.counts.borrow()[work].last.0 < since {
                assert!(
                    since.elapsed() < RECOVERY,
                    "no {work:?} succeeds in {:?}; the last failure: {:?}",
                    self.phases_since(since),
                    self.counts.borrow()[work].last_failure
                );
                sleep(ms(20)).await;
            }
        }
    }

    /// An audit holds writes back too, which is not a fault's doing.
    pub fn forget_standstills(&self) {
        for count in self.counts.borrow_mut().values_mut() {
            (count.longest_gap, count.last.1) = (Duration::ZERO, Instant::now());
        }
    }

    /// The longest time without a success, for each kind that stood still.
    pub fn standstills(&self) -> String {
        let counts = self.counts.borrow();
        let still = counts.iter().filter(|(_, count)| count.longest_gap > STANDSTILL);
        let list = Vec::from_iter(still.map(|(work, count)| format!("{work:?} {:.1?}", count.longest_gap)));
        if list.is_empty() { "nothing".into() } else { list.join(", ") }
    }

    pub fn assert_enough(&self, rounds: usize) {
        for (work, Count { done, .. }) in self.counts.borrow().iter() {
            assert!(*done >= rounds * work.fewest(), "only {done} of {work:?} in {rounds} rounds");
        }
    }

    pub fn print_totals(&self) {
        for (work, Count { done, failed, .. }) in self.counts.borrow().iter() {
            println!("{work:?}: {done} done, {failed} failed");
        }
    }
}
