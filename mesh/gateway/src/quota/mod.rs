//! Applies a route's quotas to a call: all of them, or none.

mod rule;
mod shared;

use std::{collections::BTreeSet, net::IpAddr, sync::Arc};

use foldhash::quality::RandomState;
use http::Response;
use smallvec::SmallVec;
use tokio::{
    runtime::Handle,
    sync::{Mutex, OwnedMutexGuard},
    time::Instant,
};
use tokio_util::task::AbortOnDropHandle;
use weft_client::call::{Call, Reply};
use weft_proto::{Error, ErrorKind};
use weft_resilience::quota::{Counters, Quota, Sharing, Standing, Verdict};
use weft_store::RedisLink;

use self::{
    rule::Rule,
    shared::{Place, Shared},
};
use crate::settings::QuotaSettings;

const MAX_KEYS: usize = 1_000_000;
const TURNS: usize = 256;
/// Another worker can spend what Redis has just granted, so a call may have to ask again.
const MAX_TRIPS: usize = 16;

/// The counts of all routes. They outlast reloads.
pub(crate) struct Limiter {
    pub(crate) counters: Counters,
    hasher: RandomState,
    shared: Option<(Arc<Shared>, AbortOnDropHandle<()>)>,
    /// One call at a time fetches a key's next batch, or each would fetch one and strand it.
    turns: Box<[Arc<Mutex<()>>]>,
}

/// The quotas of one route.
pub(crate) struct Quotas {
    limiter: Arc<Limiter>,
    rules: Vec<Rule>,
}

/// The quotas that apply to a call, by their place in the route, with the call's key in each.
type Keys = SmallVec<[(usize, u64); 2]>;

/// What the quotas said to a call.
pub(crate) struct Ticket {
    /// The quota with the least left.
    tightest: (usize, Standing),
    is_refused: bool,
    busy: Option<Box<BusyTime>>,
}

/// Charges a call's time when it is dropped, so a cancelled call pays too.
struct BusyTime {
    limiter: Arc<Limiter>,
    since: Instant,
    accounts: Vec<(u64, Quota, Option<Place>)>,
}

impl Limiter {
    pub(crate) fn new(redis: Option<RedisLink>) -> Arc<Self> {
        let shared = redis.map(|link| Arc::new(Shared::new(link)));
        Arc::new(Self {
            counters: Counters::new(MAX_KEYS),
            hasher: RandomState::default(),
            shared: shared.map(|shared| (shared.clone(), AbortOnDropHandle::new(tokio::spawn(shared.run())))),
            turns: (0..TURNS).map(|_| Arc::default()).collect(),
        })
    }

    /// Waits for the first word from Redis, before which the gateway would count alone.
    pub(crate) async fn started(&self) {
        if let Some((shared, _)) = &self.shared {
            shared.has_tried.wait().await;
        }
    }

    /// Asks Redis for grants, and gives the keys for which it has no room.
    async fn fetch(
        self: Arc<Self>,
        shared: Arc<Shared>,
        needy: Vec<(u64, Quota, Place)>,
        _turns: Vec<OwnedMutexGuard<()>>,
    ) -> Vec<u64> {
        let (asked, mut without_room) = (Instant::now(), Vec::new());
        let requests = needy.iter().map(|(key, quota, place)| {
            (place, *quota, self.counters.wanted(*key, quota, shared.gateways(), asked).unwrap_or_default())
        });
        let grants = shared.claim(&requests.collect::<Vec<_>>()).await;
        for ((key, quota, _), grant) in needy.iter().zip(grants.unwrap_or_default()) {
            match grant.window {
                0 => without_room.push(*key),
                _ => self.counters.accept(*key, quota, grant, asked),
            }
        }
        without_room
    }

    pub(crate) fn sharing(&self) -> Sharing {
        self.shared.as_ref().map_or(Sharing::Alone, |(shared, _)| shared.sharing())
    }
}

impl Quotas {
    pub(crate) fn new(route: &str, settings: &[QuotaSettings], limiter: &Arc<Limiter>) -> Self {
        let rules = settings.iter().enumerate().map(|(index, quota)| {
            let twin =
                settings[..index].iter().filter(|earlier| earlier.subject() == quota.subject()).count();
            Rule::new(route, quota, twin, &limiter.hasher)
        });
        Self { limiter: limiter.clone(), rules: rules.collect() }
    }

    /// Nothing if no quota applies.
    pub(crate) async fn admit(&self, call: &mut Call, origin: IpAddr) -> Option<Ticket> {
        let mut keys = Keys::new();
        for (index, rule) in self.rules.iter().enumerate() {
            rule.keep_first_values(&mut call.head.headers);
            if rule.applies(call, origin) {
                keys.push((index, rule.key(call, origin, &self.limiter.hasher)));
                if rule.settings.last {
                    break;
                }
            }
        }
        if keys.is_empty() {
            return None;
        }
        let mut ticket = match self.take(&keys, |_| self.limiter.sharing(), call.started) {
            Some(ticket) => ticket,
            None => {
                let places = keys.iter().map(|&(index, _)| self.rules[index].place(call, origin)).collect();
                Box::pin(self.take_through_redis(&keys, places)).await?
            }
        };
        let timed = keys
            .iter()
            .map(|&(index, key)| (&self.rules[index], key))
            .filter(|(rule, _)| rule.quota.busy.is_some());
        if !ticket.is_refused && timed.clone().next().is_some() {
            let accounts = timed.map(|(rule, key)| {
                (key, rule.quota, self.limiter.shared.as_ref().map(|_| rule.place(call, origin)))
            });
            ticket.busy = Some(Box::new(BusyTime {
                limiter: self.limiter.clone(),
                since: call.started,
                accounts: accounts.collect(),
            }));
        }
        Some(ticket)
    }

    /// Counts the call in every quota or in none. Nothing if Redis must be asked first.
    fn take(&self, keys: &Keys, sharing: impl Fn(u64) -> Sharing, now: Instant) -> Option<Ticket> {
        let counters = &self.limiter.counters;
        let refusal = |tightest| Ticket { tightest, is_refused: true, busy: None };
        if keys.len() > 1 {
            // Looking first keeps a caller who is over one quota from even briefly holding another's calls.
            let verdicts = keys.iter().map(|&(index, key)| {
                (index, counters.peek(key, &self.rules[index].quota, sharing(key), now))
            });
            let refusals = verdicts.filter_map(|(index, verdict)| {
                if let Verdict::Refused(left) = verdict { Some((index, left)) } else { None }
            });
            if let Some(longest) = refusals.max_by_key(|(_, left)| left.reset) {
                return Some(refusal(longest));
            }
        }
        let mut tightest: Option<(usize, Standing)> = None;
        for (taken, &(index, key)) in keys.iter().enumerate() {
            match counters.take(key, &self.rules[index].quota, sharing(key), now) {
                Verdict::Allowed(left) => {
                    tightest = tightest
                        .filter(|(_, least)| (least.calls, least.busy) <= (left.calls, left.busy))
                        .or(Some((index, left)))
                }
                verdict => {
                    keys[..taken].iter().for_each(|&(_, key)| counters.refund(key, now));
                    return if let Verdict::Refused(left) = verdict {
                        Some(refusal((index, left)))
                    } else {
                        None
                    };
                }
            }
        }
        tightest.map(|tightest| Ticket { tightest, is_refused: false, busy: None })
    }

    async fn take_through_redis(&self, keys: &Keys, places: Vec<Place>) -> Option<Ticket> {
        let (limiter, (shared, _)) = (&self.limiter, self.limiter.shared.as_ref()?);
        // The keys for which Redis has no room.
        let mut alone = Vec::new();
        for _ in 0..MAX_TRIPS {
            let sharing = |key| {
                if alone.contains(&key) { Sharing::CutOff(shared.gateways()) } else { shared.sharing() }
            };
            let needy = |now| {
                let all = keys
                    .iter()
                    .zip(&places)
                    .map(|(&(index, key), place)| (key, self.rules[index].quota, place));
                all.filter(|(key, quota, _)| {
                    limiter.counters.peek(*key, quota, sharing(*key), now) == Verdict::Ask
                })
                .collect::<Vec<_>>()
            };
            let batched = needy(Instant::now()).into_iter().filter(|(_, quota, _)| !quota.is_exact());
            let mut turns = Vec::new();
            for turn in batched.map(|(key, ..)| key as usize % TURNS).collect::<BTreeSet<_>>() {
                turns.push(limiter.turns[turn].clone().lock_owned().await);
            }
            let needy = needy(Instant::now());
            if !needy.is_empty() {
                let needy =
                    needy.into_iter().map(|(key, quota, place)| (key, quota, place.clone())).collect();
                // On a task of its own: if the call were cancelled halfway, what Redis granted would be lost.
                let fetch = limiter.clone().fetch(shared.clone(), needy, turns);
                alone.extend(tokio::spawn(fetch).await.unwrap_or_default());
            }
            let sharing = |key| {
                if alone.contains(&key) { Sharing::CutOff(shared.gateways()) } else { shared.sharing() }
            };
            if let Some(ticket) = self.take(keys, sharing, Instant::now()) {
                return Some(ticket);
            }
        }
        self.take(keys, |_| Sharing::CutOff(shared.gateways()), Instant::now())
    }

    /// Adds the quota's headers to the reply, and charges the call's time when that ends.
    pub(crate) fn settle(
        &self,
        Ticket { tightest: (index, left), busy, .. }: Ticket,
        response: &mut Response<Reply>,
    ) {
        self.rules[index].report(&left, response.headers_mut());
        if let Some(busy) = busy {
            response.body_mut().on_end(move |_| drop(busy));
        }
    }

    pub(crate) fn refusal(
        &self,
        Ticket { tightest: (index, left), is_refused, .. }: &Ticket,
    ) -> Option<Error> {
        is_refused
            .then(|| ErrorKind::OverQuota.because(self.rules[*index].refusal.clone()).retry_after(left.reset))
    }
}

impl Drop for BusyTime {
    fn drop(&mut self) {
        let (limiter, now) = (&self.limiter, Instant::now());
        for (key, quota, place) in self.accounts.drain(..) {
            let debt = limiter.counters.charge(key, &quota, limiter.sharing(), now - self.since, now);
            if let (Some(debt), Some(place), Some((shared, _)), Ok(runtime)) =
                (debt, place, &limiter.shared, Handle::try_current())
            {
                let shared = shared.clone();
                runtime.spawn(async move { shared.claim(&[(&place, quota, debt)]).await });
            }
        }
    }
}
