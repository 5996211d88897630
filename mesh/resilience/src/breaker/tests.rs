//! The first tests follow the scenarios of Hystrix's own circuit breaker tests, with its settings.

use proptest::prelude::*;
use tokio::time::{advance, sleep};

use super::{BreakerState::*, *};
use crate::Timeout;

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn hystrix() -> BreakerConfig {
    BreakerConfig {
        min_calls: 1,
        error_percent: 40,
        window: ms(5000),
        open_for: ms(200),
        ..BreakerConfig::default()
    }
}

/// Plays S(uccess), F(ailure) and T(imeout) calls, and says whether the breaker let the last one run.
async fn play(breaker: &Breaker, calls: &str) -> bool {
    let mut ran = false;
    for call in calls.chars() {
        ran = false;
        let operation = async {
            ran = true;
            sleep(ms(if call == 'T' { 1000 } else { 1 })).await;
            if call == 'F' { Err(tower::BoxError::from("failed")) } else { Ok(()) }
        };
        let _ = breaker.run(Timeout(ms(500)).run(operation)).await;
    }
    ran
}

async fn opened() -> Breaker {
    let breaker = Breaker::new(hystrix());
    play(&breaker, "F").await;
    assert_eq!(breaker.state(), Open);
    breaker
}

#[tokio::test(start_paused = true)]
async fn it_trips_at_the_threshold_by_failures_and_timeouts() {
    for (calls, expected) in [
        ("SSSS", Closed),
        ("SSSSFFFF", Open),
        ("SSFSFSFF", Open),
        ("SSFSSFSF", Closed),
        ("TTTT", Open),
        ("SSTSTTSTT", Open),
    ] {
        let breaker = Breaker::new(hystrix());
        play(&breaker, calls).await;
        assert_eq!(breaker.state(), expected, "{calls}");
    }
}

#[tokio::test(start_paused = true)]
async fn low_volume_does_not_trip_it() {
    let breaker = Breaker::new(BreakerConfig { min_calls: 5, ..hystrix() });
    play(&breaker, "FFFF").await;
    assert_eq!(breaker.state(), Closed);
}

#[tokio::test(start_paused = true)]
async fn one_probe_passes_after_the_open_time_and_its_success_closes() {
    let breaker = opened().await;
    advance(ms(150)).await;
    assert_eq!(breaker.admit(Instant::now()).unwrap_err(), Refusal::BreakerOpen(ms(50)));
    advance(ms(100)).await;
    let probe = breaker.admit(Instant::now()).unwrap();
    assert!(!play(&breaker, "S").await);
    assert_eq!(probe.end(Outcome::Success, Instant::now()), Some(Closed));
    assert!(play(&breaker, "SSS").await);
}

#[tokio::test(start_paused = true)]
async fn each_failed_probe_opens_it_anew() {
    let breaker = opened().await;
    for (probe, expected) in [("F", Open), ("F", Open), ("S", Closed)] {
        assert!(!play(&breaker, "S").await);
        advance(ms(250)).await;
        assert!(play(&breaker, probe).await);
        assert_eq!(breaker.state(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_probe_does_not_leave_it_stuck() {
    let breaker = opened().await;
    advance(ms(250)).await;
    drop(breaker.admit(Instant::now()).unwrap());
    assert!(play(&breaker, "S").await);
    assert_eq!(breaker.state(), Closed);
}

#[tokio::test(start_paused = true)]
async fn it_recovers_under_steady_traffic() {
    let breaker = Breaker::default();
    for (call, count, expected) in [("S", 200, Closed), ("F", 250, Open), ("S", 600, Closed)] {
        for _ in 0..count {
            play(&breaker, call).await;
            advance(ms(40)).await;
        }
        assert_eq!(breaker.state(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_from_before_it_opened_does_not_decide_the_probe() {
    let breaker = Breaker::new(hystrix());
    let straggler = breaker.admit(Instant::now()).unwrap();
    play(&breaker, "F").await;
    advance(ms(250)).await;
    let _probe = breaker.admit(Instant::now()).unwrap();
    assert_eq!(straggler.end(Outcome::Success, Instant::now()), None);
    assert_eq!(breaker.state(), HalfOpen);
}

#[tokio::test(start_paused = true)]
async fn a_hanging_probe_is_replaced_and_a_lasting_stream_closes_it() {
    let breaker = opened().await;
    advance(ms(250)).await;
    let _hanging = breaker.admit(Instant::now()).unwrap();
    advance(ms(250)).await;
    let mut stream = breaker.admit(Instant::now()).unwrap();
    stream.answered(|| ms(1));
    advance(ms(250)).await;
    assert!(breaker.admit(Instant::now()).is_ok());
    assert_eq!(breaker.state(), Closed);
}

#[tokio::test(start_paused = true)]
async fn slow_successes_trip_it() {
    let breaker = Breaker::new(BreakerConfig { min_calls: 4, slow_after: Some(ms(100)), ..hystrix() });
    for (time, expected) in [(10, Closed), (10, Closed), (150, Closed), (150, Open)] {
        breaker
            .run(Timeout(ms(500)).run(async {
                sleep(ms(time)).await;
                Ok::<_, Refusal>(())
            }))
            .await
            .unwrap();
        assert_eq!(breaker.state(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn twenty_nine_of_a_hundred_is_twenty_nine_percent() {
    let breaker = Breaker::new(BreakerConfig { min_calls: 100, error_percent: 29, ..hystrix() });
    play(&breaker, &("S".repeat(71) + &"F".repeat(29))).await;
    assert_eq!(breaker.state(), Open);
}

#[test]
fn a_flood_of_names_neither_grows_the_set_nor_closes_a_breaker() {
    let (set, now) = (BreakerSet::new(hystrix()), Instant::now());
    set.admit("real", now).unwrap().end(Outcome::Failure, now);
    for junk in 0..5000 {
        set.admit(&junk.to_string(), now).unwrap().end(Outcome::Success, now);
    }
    assert_eq!(set.count(), set::MAX_BREAKERS);
    assert!(set.admit("real", now).is_err());
    set.admit("later", now + ms(60_000)).unwrap();
    assert_eq!(set.count(), 1);
}

proptest! {
    #![proptest_config(crate::seeded())]

    /// Calls come on whole seconds, so each has its own bucket, and a plain list is an exact model.
    #[test]
    fn it_opens_exactly_when_the_window_is_bad_enough(
        min_calls in 1..8u32,
        error_percent in 1..=100u32,
        calls in prop::collection::vec((0..4u64, 0..3usize), 1..80),
    ) {
        let config = BreakerConfig { min_calls, error_percent, ..BreakerConfig::default() };
        let (breaker, mut now) = (Breaker::new(config), Instant::now());
        let (mut recent, mut open_until) = (Vec::<(Instant, bool)>::new(), None);
        for (seconds, outcome) in calls {
            now += Duration::from_secs(seconds);
            let outcome = [Outcome::Success, Outcome::Failure, Outcome::Unknown][outcome];
            let permit = breaker.admit(now);
            prop_assert_eq!(permit.is_err(), open_until.is_some_and(|until| now < until));
            let Ok(permit) = permit else { continue };
            permit.end(outcome, now);
            if outcome != Outcome::Unknown {
                recent.retain(|(at, _)| now - *at < config.window);
                recent.push((now, outcome == Outcome::Failure));
                let failed = recent.iter().filter(|(_, failed)| *failed).count() as u32;
                let is_bad = recent.len() as u32 >= min_calls && failed * 100 >= recent.len() as u32 * error_percent;
                let was_probe = open_until.is_some();
                open_until = (if was_probe { failed > 0 } else { is_bad }).then_some(now + config.open_for);
                if was_probe || is_bad {
                    recent.clear();
                }
            }
            prop_assert_eq!(breaker.state(), if open_until.is_some() { Open } else { Closed });
        }
    }
}
