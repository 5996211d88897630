//! One key's current window.

use std::time::Duration;

use tokio::time::Instant;

use super::{Grant, PARTS, Quota, Sharing, Standing, Verdict, Wanted};

#[derive(Debug)]
pub(super) struct Window {
    pub(super) ends: Instant,
    /// What this replica has used.
    calls: u64,
    busy_micros: u64,
    /// From 0 to 1, when it refuses. A full table forgets the emptiest windows.
    pub(super) fullness: f32,
    credit: Option<Box<Credit>>,
}

/// This replica's account with the store.
#[derive(Debug)]
struct Credit {
    /// Granted and not yet spent, and the store's last word.
    grant: Grant,
    owed_calls: u64,
    owed_busy: Duration,
}

impl Window {
    pub(super) fn new(ends: Instant) -> Self {
        Self { ends, calls: 0, busy_micros: 0, fullness: 0.0, credit: None }
    }

    pub(super) fn is_unused(&self) -> bool {
        self.calls == 0 && self.credit.is_none()
    }

    /// Judges a call, and counts it if it is allowed and `is_taken`.
    pub(super) fn judge(&mut self, quota: &Quota, sharing: Sharing, is_taken: bool, now: Instant) -> Verdict {
        let grant = self.credit.as_ref().map(|credit| credit.grant).filter(|_| sharing != Sharing::Alone);
        let has_time = |grant: &Grant| quota.busy.is_none() || quota.is_exact() || !grant.busy.is_zero();
        let is_granted = grant.is_some_and(|grant| grant.calls > 0 && has_time(&grant));
        let mut left = self.own_share(quota, sharing, now);
        if let Some(grant) = grant.filter(|grant| grant.window > 0) {
            let shared =
                (grant.left.calls.saturating_add(grant.calls), grant.left.busy.saturating_add(grant.busy));
            (left.calls, left.busy) = match sharing {
                Sharing::CutOff(_) if !is_granted => (left.calls.min(shared.0), left.busy.min(shared.1)),
                _ => shared,
            };
        }
        let is_spent =
            left.calls == 0 || left.busy.is_zero() || grant.is_some_and(|grant| grant.is_exhausted);
        let verdict = match sharing {
            _ if is_granted => Verdict::Allowed,

            Sharing::Through(_) if !grant.is_some_and(|grant| grant.is_exhausted) => return Verdict::Ask,
            _ if is_spent => Verdict::Refused,
            _ => Verdict::Allowed,
        };
        if is_taken && (is_granted || !is_spent) {
            self.count(sharing, is_granted);
            left.calls = left.calls.saturating_sub(1);
        }
        self.fullness = fullness(quota, &left);
        verdict(left)
    }

    fn own_share(&self, quota: &Quota, sharing: Sharing, now: Instant) -> Standing {
        let (limit, busy) = match sharing {
            // Everyone gets a call, even if that is more than a tiny limit.
            Sharing::CutOff(replicas @ 2..) => (
                quota.limit.map(|limit| (limit / u64::from(replicas)).max(limit.min(1))),
                quota.busy.map(|busy| busy / replicas),
            ),
            _ => (quota.limit, quota.busy),
        };
        Standing {
            calls: limit.map_or(u64::MAX, |limit| limit.saturating_sub(self.calls)),
            busy: busy
                .map_or(Duration::MAX, |busy| busy.saturating_sub(Duration::from_micros(self.busy_micros))),
            reset: self.ends - now,
        }
    }

    fn count(&mut self, sharing: Sharing, is_granted: bool) {
        self.calls += 1;
        if is_granted {
            self.credit().grant.calls -= 1;
        } else if sharing != Sharing::Alone {
            let credit = self.credit();
            credit.owed_calls += 1;
            credit.grant.left.calls = credit.grant.left.calls.saturating_sub(1);
        }
    }

    /// Takes back the count of a call that another quota refused.
    pub(super) fn refund(&mut self) {
        let Some(calls) = self.calls.checked_sub(1) else { return };
        (self.calls, self.fullness) = (calls, self.fullness.min(0.99));
        match &mut self.credit {
            Some(credit) if credit.owed_calls > 0 => credit.owed_calls -= 1,
            Some(credit) => credit.grant.calls += 1,
            None => {}
        }
    }

    /// Counts a finished call's time. Says whether the store should hear of it now.
    pub(super) fn charge(&mut self, quota: &Quota, time: Duration) -> bool {
        self.busy_micros = self.busy_micros.saturating_add(time.as_micros() as u64);
        let own =
            quota.busy.map_or(0.0, |busy| Duration::from_micros(self.busy_micros).div_duration_f32(busy));
        self.fullness = self.fullness.max(own.min(1.0));
        let Some(credit) = &mut self.credit else { return false };
        let over = time.saturating_sub(credit.grant.busy);
        credit.grant.busy = credit.grant.busy.saturating_sub(time);
        credit.grant.left.busy = credit.grant.left.busy.saturating_sub(over);
        credit.owed_busy += over;
        !over.is_zero()
    }

    /// What to ask the store for. From here on the debts count as paid.
    pub(super) fn wanted(&mut self, quota: &Quota, replicas: u32) -> Wanted {
        let (credit, parts) = (self.credit(), PARTS * replicas.max(1));
        let (calls, busy) = match quota.is_exact() {
            true => (1, Duration::ZERO),
            false => {
                let calls = quota.limit.map_or(u32::MAX.into(), |limit| (limit / u64::from(parts)).max(1));
                let busy = quota.busy.unwrap_or_default() / parts;
                (
                    if credit.grant.calls == 0 { calls } else { 0 },
                    if credit.grant.busy.is_zero() { busy } else { Duration::ZERO },
                )
            }
        };
        Wanted { calls, busy, ..self.debts() }
    }

    pub(super) fn debts(&mut self) -> Wanted {
        let credit = self.credit();
        Wanted {
            owed_calls: std::mem::take(&mut credit.owed_calls),
            owed_busy: std::mem::take(&mut credit.owed_busy),
            ..Wanted::default()
        }
    }

    /// `asked` is when the request left, so the window never ends later here than in the store.
    pub(super) fn accept(&mut self, mut grant: Grant, asked: Instant) {
        let known = self.credit().grant;
        if grant.window < known.window {
            return;
        } else if grant.window == known.window {
            grant.calls += known.calls;
            grant.busy += known.busy;
            grant.is_exhausted |= known.is_exhausted;
        } else if known.window > 0 {
            (self.calls, self.busy_micros) = (0, 0);
        }
        self.ends = asked + grant.left.reset;
        self.credit().grant = grant;
    }

    /// Lets the store be asked again, since the quota may have grown.
    pub(super) fn reopen(&mut self) {
        self.credit.iter_mut().for_each(|credit| credit.grant.is_exhausted = false);
    }

    pub(super) fn open_account(&mut self) {
        self.credit();
    }

    fn credit(&mut self) -> &mut Credit {
        self.credit.get_or_insert_with(|| {
            let left = Standing { calls: 0, busy: Duration::ZERO, reset: Duration::ZERO };
            let grant = Grant { window: 0, calls: 0, busy: Duration::ZERO, left, is_exhausted: false };
            Box::new(Credit { grant, owed_calls: 0, owed_busy: Duration::ZERO })
        })
    }
}

fn fullness(quota: &Quota, left: &Standing) -> f32 {
    let calls = quota.limit.map_or(1.0, |limit| left.calls as f32 / limit.max(1) as f32);
    let busy = quota.busy.map_or(1.0, |busy| left.busy.div_duration_f32(busy));
    if left.calls == 0 || left.busy.is_zero() { 1.0 } else { (1.0 - calls.min(busy)).min(0.99) }
}
