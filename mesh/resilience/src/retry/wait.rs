//! How long to wait before the next attempt.

use std::time::Duration;

/// The wait after each failure, before jitter and the cap.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    /// Try again at once.
    None,
    /// Always the same.
    Fixed(Duration),
    /// Anything between the two.
    Random(Duration, Duration),
    /// The first time, then longer by the second after each failure.
    Incrementing(Duration, Duration),
    /// The time, then multiplied by the factor after each failure.
    Exponential(Duration, f64),
    /// The time multiplied by 1, 1, 2, 3, 5 and so on.
    Fibonacci(Duration),
}

impl Wait {
    /// The wait after the given number of failures, from 1.
    pub fn after(self, failures: u32) -> Duration {
        let earlier = failures.saturating_sub(1);
        match self {
            Self::None => Duration::ZERO,
            Self::Fixed(time) => time,
            Self::Random(least, most) => least + scale(most.saturating_sub(least), fastrand::f64()),
            Self::Incrementing(first, step) => first.saturating_add(step.saturating_mul(earlier)),
            Self::Exponential(first, factor) => scale(first, factor.powf(earlier.into()).min(1e30)),
            Self::Fibonacci(unit) => {
                scale(unit, (0..earlier.min(150)).fold((1.0, 1.0), |(a, b), _| (b, a + b)).0)
            }
        }
    }
}

/// Saturates where `Duration::mul_f64` would panic.
pub(super) fn scale(time: Duration, factor: f64) -> Duration {
    Duration::try_from_secs_f64(time.as_secs_f64() * factor.max(0.0)).unwrap_or(Duration::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_has_its_series() {
        let second = Duration::from_secs(1);
        for (wait, expected) in [
            (Wait::None, [0, 0, 0, 0, 0]),
            (Wait::Fixed(second), [1, 1, 1, 1, 1]),
            (Wait::Incrementing(second, 2 * second), [1, 3, 5, 7, 9]),
            (Wait::Exponential(second, 3.0), [1, 3, 9, 27, 81]),
            (Wait::Fibonacci(second), [1, 1, 2, 3, 5]),
        ] {
            assert_eq!(
                [1, 2, 3, 4, 5].map(|failures| wait.after(failures)),
                expected.map(Duration::from_secs),
                "{wait:?}"
            );
        }
        assert!((0..100).all(|_| (second..=2 * second).contains(&Wait::Random(second, 2 * second).after(1))));
    }
}
