//! An instance's load, and its ejection when it fails or hangs.

use std::{
    sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

const FAILURES_IN_A_ROW: u32 = 5;
/// An instance hangs when this many callers gave up on it, and it answered nobody for `SILENCE`.
/// The time keeps a burst of cancellations or tiny deadlines from ejecting a healthy instance.
const ABANDONED_IN_A_ROW: u32 = 3;
const SILENCE: Duration = Duration::from_secs(1);
const FIRST_EJECTION: Duration = Duration::from_secs(2);
const LONGEST_EJECTION: Duration = Duration::from_secs(30);

/// What calls have shown about one instance. The methods that may eject it say whether they did.
#[derive(Debug, Default)]
pub struct Vitals {
    in_flight: AtomicU32,
    /// Lets calls to an untroubled instance skip the lock.
    troubled: AtomicBool,
    trouble: Mutex<Trouble>,
}

#[derive(Debug, Default)]
struct Trouble {
    failures: u32,
    abandoned: u32,
    silent_since: Option<Instant>,
    /// Since the last success. After one, a single bad call ejects again, for twice as long.
    ejections: u32,
    ejected_until: Option<Instant>,
}

impl Trouble {
    fn is_ejected(&self, now: Instant) -> bool {
        self.ejected_until.is_some_and(|until| now < until)
    }
}

impl Vitals {
    /// Counts a call in. Pair it with [`Vitals::leave`].
    pub fn enter(&self) {
        self.in_flight.fetch_add(1, Relaxed);
    }

    /// Counts a call out.
    pub fn leave(&self) {
        self.in_flight.fetch_sub(1, Relaxed);
    }

    /// The calls in flight.
    pub fn load(&self) -> u32 {
        self.in_flight.load(Relaxed)
    }

    /// Whether calls should avoid the instance.
    pub fn is_ejected(&self, now: Instant) -> bool {
        self.troubled.load(Relaxed) && self.trouble.lock().is_ejected(now)
    }

    /// A reply began, so the instance does not hang.
    pub fn answered(&self) {
        if self.troubled.load(Relaxed) {
            let mut trouble = self.trouble.lock();
            (trouble.abandoned, trouble.silent_since) = (0, None);
        }
    }

    /// A call succeeded.
    pub fn succeeded(&self, now: impl FnOnce() -> Instant) {
        if self.troubled.load(Relaxed) {
            let mut trouble = self.trouble.lock();
            if !trouble.is_ejected(now()) {
                *trouble = Trouble::default();
                self.troubled.store(false, Relaxed);
            }
        }
    }

    /// A call failed.
    pub fn failed(&self, now: Instant) -> bool {
        self.eject_if(now, |trouble| {
            trouble.failures += 1;
            trouble.failures >= FAILURES_IN_A_ROW
        })
    }

    /// The instance accepted no connection.
    pub fn unreachable(&self, now: Instant) -> bool {
        self.eject_if(now, |_| true)
    }

    /// A caller gave up before the instance began to reply.
    pub fn abandoned(&self, now: Instant) -> bool {
        self.eject_if(now, |trouble| {
            trouble.abandoned += 1;
            let silent_since = *trouble.silent_since.get_or_insert(now);
            trouble.abandoned >= ABANDONED_IN_A_ROW && now - silent_since >= SILENCE
        })
    }

    fn eject_if(&self, now: Instant, is_due: impl FnOnce(&mut Trouble) -> bool) -> bool {
        let mut trouble = self.trouble.lock();
        self.troubled.store(true, Relaxed);
        // Calls that were already in flight must not lengthen an ejection.
        if trouble.is_ejected(now) || !(is_due(&mut trouble) || trouble.ejections > 0) {
            return false;
        }
        let time = FIRST_EJECTION.saturating_mul(1 << trouble.ejections.min(8)).min(LONGEST_EJECTION);
        let ejections = trouble.ejections.saturating_add(1);
        *trouble = Trouble { ejections, ejected_until: Some(now + time), ..Trouble::default() };
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn five_failures_in_a_row_eject_and_a_success_restarts_the_count() {
        let (vitals, now) = (Vitals::default(), Instant::now());
        (0..4).for_each(|_| assert!(!vitals.failed(now)));
        vitals.succeeded(|| now);
        (0..4).for_each(|_| assert!(!vitals.failed(now)));
        assert!(vitals.failed(now));
        assert!(vitals.is_ejected(now + SECOND));
        assert!(!vitals.is_ejected(now + 2 * SECOND));
    }

    #[test]
    fn each_relapse_doubles_the_ejection_up_to_a_cap() {
        let (vitals, mut now) = (Vitals::default(), Instant::now());
        assert!(vitals.unreachable(now));
        for seconds in [2, 4, 8, 16, 30, 30] {
            now += seconds * SECOND;
            assert!(vitals.is_ejected(now - Duration::from_millis(1)));
            assert!(vitals.failed(now));
        }
    }

    #[test]
    fn a_burst_of_cancellations_is_no_hang_but_lasting_silence_is() {
        let (vitals, now) = (Vitals::default(), Instant::now());
        (0..500).for_each(|_| assert!(!vitals.abandoned(now)));
        vitals.answered();
        assert!(!vitals.abandoned(now + SECOND));
        assert!(!vitals.abandoned(now + SECOND));
        assert!(vitals.abandoned(now + 2 * SECOND));
    }
}
