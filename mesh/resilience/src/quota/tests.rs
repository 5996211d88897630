use proptest::prelude::*;
use tokio::time::Instant;

use super::*;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

fn calls(limit: u64) -> Quota {
    Quota { limit: Some(limit), busy: None, per: MINUTE }
}

fn is_allowed(verdict: Verdict) -> bool {
    matches!(verdict, Verdict::Allowed(_))
}

#[test]
fn a_window_starts_with_its_first_call_and_says_what_is_left() {
    let (counters, start) = (Counters::new(100), Instant::now());
    let take = |seconds| counters.take(1, &calls(2), Sharing::Alone, start + seconds * SECOND);
    let left = |calls, seconds| Standing { calls, busy: Duration::MAX, reset: seconds * SECOND };
    assert_eq!(take(0), Verdict::Allowed(left(1, 60)));
    assert_eq!(take(10), Verdict::Allowed(left(0, 50)));
    assert_eq!(take(59), Verdict::Refused(left(0, 1)));
    assert_eq!(take(70), Verdict::Allowed(left(1, 60)));
}

#[test]
fn busy_time_is_charged_afterwards() {
    let (counters, now) = (Counters::new(100), Instant::now());
    let quota = Quota { limit: None, busy: Some(3 * SECOND), per: MINUTE };
    for expected in [true, true, false] {
        assert_eq!(is_allowed(counters.take(1, &quota, Sharing::Alone, now)), expected);
        counters.charge(1, &quota, Sharing::Alone, 2 * SECOND, now);
    }
}

#[test]
fn a_refunded_call_leaves_no_trace() {
    let (counters, now) = (Counters::new(100), Instant::now());
    let fresh = counters.take(1, &calls(1), Sharing::Alone, now);
    counters.refund(1, now);
    assert_eq!(counters.take(1, &calls(1), Sharing::Alone, now + SECOND), fresh);
}

#[test]
fn a_flood_of_keys_frees_nobody_and_locks_nobody_out() {
    fastrand::seed(5);
    let (counters, now) = (Counters::new(6400), Instant::now());
    let take = |key| is_allowed(counters.take(key, &calls(3), Sharing::Alone, now));
    (0..100).for_each(|key| assert!(take(key) && take(key) && take(key)));
    assert!((100..200_000).all(take));
    assert_eq!(counters.keys(), 6400);
    assert!(!(0..100).any(take));
}

#[test]
fn ended_windows_make_way_long_before_the_table_is_full() {
    let (counters, start) = (Counters::new(1_000_000), Instant::now());
    (0..100_000).for_each(|key| {
        _ = counters.take(key, &calls(3), Sharing::Alone, start + key as u32 * MINUTE / 1000)
    });
    assert!(counters.keys() < 3000, "{}", counters.keys());
}

#[test]
fn a_replica_that_is_cut_off_keeps_to_its_share_and_owns_up_later() {
    let (counters, now) = (Counters::new(100), Instant::now());
    assert_eq!(
        (0..50).filter(|_| is_allowed(counters.take(1, &calls(30), Sharing::CutOff(3), now))).count(),
        10
    );
    assert_eq!(counters.take(1, &calls(30), Sharing::Through(3), now), Verdict::Ask);
    assert_eq!(counters.wanted(1, &calls(30), 3, now).unwrap().owed_calls, 10);
}

#[test]
fn a_pace_allows_one_second_at_once_and_then_the_rate() {
    let now = Instant::now();
    let mut pace = Pace::new(4.try_into().unwrap(), now);
    (0..4).for_each(|_| pace.take(now).unwrap());
    assert_eq!(pace.take(now), Err(now + SECOND / 4));
    assert_eq!(pace.take(now + SECOND / 4), Ok(()));
    assert_eq!(pace.take(now + SECOND / 4), Err(now + SECOND / 2));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]

    /// Some replicas get a few calls and fall idle with what they hold. Then one gets all the rest.
    #[test]
    fn replicas_are_never_over_and_can_use_nearly_all(limit in 1..4000u64, replicas in 1..6usize, early in prop::collection::vec(0..6usize, 0..40)) {
        let (quota, now, sharing) = (calls(limit), Instant::now(), Sharing::Through(replicas as u32));
        let counters: Vec<_> = (0..replicas).map(|_| Counters::new(10)).collect();
        let (mut granted, mut allowed, mut trips) = (0, 0, 0);
        for replica in early.into_iter().chain(std::iter::repeat_n(0, limit as usize + 5)) {
            let counters = &counters[replica % replicas];
            if counters.peek(1, &quota, sharing, now) == Verdict::Ask {
                let calls = counters.wanted(1, &quota, replicas as u32, now).unwrap().calls.min(limit - granted);
                (granted, trips) = (granted + calls, trips + 1);
                let left = Standing { calls: limit - granted, busy: Duration::MAX, reset: MINUTE };
                counters.accept(1, &quota, Grant { window: 1, calls, busy: Duration::ZERO, left, is_exhausted: calls == 0 }, now);
            }
            allowed += u64::from(is_allowed(counters.take(1, &quota, sharing, now)));
        }
        if quota.is_exact() {
            prop_assert_eq!(allowed, limit);
        } else {
            prop_assert!(limit * 95 / 100 <= allowed && allowed <= limit);
            prop_assert!(trips <= 30 * replicas);
        }
    }
}
