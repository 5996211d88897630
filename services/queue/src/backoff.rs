//! How long a failed job waits.

use std::time::Duration;

use serde::Deserialize;
use weft_proto::units;
use weft_resilience::Wait;

const FLOOR: Duration = Duration::from_secs(1);
const CAP: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Written")]
pub(crate) struct Backoff {
    /// Nothing means the job's own delay, times its attempt, times `factor`.
    wait: Option<Wait>,
    factor: f64,
    min: Duration,
    max: Duration,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    kind: Option<String>,
    #[serde(deserialize_with = "units::duration")]
    time: Option<Duration>,
    #[serde(deserialize_with = "units::duration")]
    step: Option<Duration>,
    factor: Option<f64>,
    #[serde(deserialize_with = "units::duration")]
    min: Option<Duration>,
    #[serde(deserialize_with = "units::duration")]
    max: Option<Duration>,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { wait: None, factor: 1.0, min: FLOOR, max: CAP }
    }
}

impl TryFrom<Written> for Backoff {
    type Error = &'static str;

    fn try_from(Written { kind, time, step, factor, min, max }: Written) -> Result<Self, Self::Error> {
        let first = time.unwrap_or(FLOOR);
        let wait = match kind.map(|kind| kind.to_ascii_lowercase()).as_deref() {
            None | Some("delay") if time.or(step).is_some() => {
                return Err("time and step need another kind than delay");
            }
            None | Some("delay") => None,
            Some("none") => Some(Wait::None),
            Some("fixed") => Some(Wait::Fixed(first)),
            Some("random") => Some(Wait::Random(first, max.ok_or("a random wait needs max")?)),
            Some("incrementing") => Some(Wait::Incrementing(first, step.unwrap_or(first))),
            Some("exponential") => Some(Wait::Exponential(first, factor.unwrap_or(2.0))),
            Some("fibonacci") => Some(Wait::Fibonacci(first)),
            Some(_) => {
                return Err(
                    "kind: one of delay, none, fixed, random, incrementing, exponential and fibonacci",
                );
            }
        };
        let min = min.unwrap_or(if wait.is_none() { FLOOR.min(max.unwrap_or(CAP)) } else { Duration::ZERO });
        let (factor, max) = (factor.unwrap_or(1.0), max.unwrap_or(CAP.max(first).max(min)));
        if !(0.001..=100.0).contains(&factor) || max < min {
            return Err("factor is from 0.001 to 100, and max is not less than min");
        }
        Ok(Self { wait, factor, min, max })
    }
}

impl Backoff {
    /// The wait after a job's delivery number `attempt`.
    pub(crate) fn after(&self, delay: Duration, attempt: u32) -> Duration {
        // A job without a delay starts from the floor, so that its waits grow too.
        let own = || delay.mul_f64(self.factor).max(self.min).saturating_mul(attempt);
        self.wait.map_or_else(own, |wait| wait.after(attempt)).clamp(self.min, self.max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(backoff: &Backoff, delay: u64) -> [u64; 4] {
        [1, 2, 3, 4].map(|attempt| backoff.after(Duration::from_secs(delay), attempt).as_secs())
    }

    #[test]
    fn by_default_the_wait_is_the_delay_times_the_attempt_between_a_floor_and_a_cap() {
        assert_eq!(seconds(&Backoff::default(), 10), [10, 20, 30, 40]);
        assert_eq!(seconds(&Backoff::default(), 0), [1, 2, 3, 4]);
        assert_eq!(seconds(&Backoff::default(), 1500), [1500, 3000, 3600, 3600]);
        assert_eq!(
            seconds(&Written { factor: Some(0.5), ..Written::default() }.try_into().unwrap(), 10),
            [5, 10, 15, 20]
        );
    }

    #[test]
    fn another_kind_ignores_the_delay() {
        let written = Written {
            kind: Some("Exponential".into()),
            max: Some(Duration::from_secs(5)),
            ..Written::default()
        };
        assert_eq!(seconds(&written.try_into().unwrap(), 600), [1, 2, 4, 5]);
    }
}
