//! A service's policy, checked and ready to use.

use std::{collections::BTreeMap, ops::RangeInclusive, time::Duration};

use http::HeaderName;
use tonic::Code;
use weft_proto::discovery::{BreakerPolicy, RetryPolicy, ServicePolicy, WaitKind};
use weft_resilience::{BreakerConfig, BudgetConfig, BulkheadConfig, RetryConfig, Wait};
use weft_wire::grpc;

const FIRST_WAIT: Duration = Duration::from_millis(25);

/// A checked [`ServicePolicy`].
#[derive(Debug, Default)]
pub struct Policy {
    /// For the whole call.
    pub timeout: Option<Duration>,
    pub(crate) connect_timeout: Option<Duration>,
    pub(crate) idle_timeout: Option<Duration>,
    /// By version, in lower case.
    pub split: BTreeMap<String, u32>,
    /// The header that names a version.
    pub pin_header: Option<HeaderName>,
    /// Its breaker, if one is enabled.
    pub breaker: Option<BreakerConfig>,
    /// Its bulkhead.
    pub bulkhead: Option<BulkheadConfig>,
    /// Its retries.
    pub retry: Retries,
}

/// A checked [`RetryPolicy`].
#[derive(Debug)]
pub struct Retries {
    /// How often, and after what waits.
    pub config: RetryConfig,
    /// The gRPC statuses to retry.
    pub codes: Vec<Code>,
    pub(crate) statuses: Vec<u32>,
    /// Whether every method is taken for idempotent.
    pub is_all_idempotent: bool,
    pub(crate) is_written: bool,
}

impl Default for Retries {
    fn default() -> Self {
        let (codes, statuses) = (vec![Code::Unavailable], vec![502, 503, 504]);
        Self { config: RetryConfig::default(), codes, statuses, is_all_idempotent: false, is_written: false }
    }
}

impl Policy {
    /// The error starts with the key that is wrong.
    pub fn new(policy: &ServicePolicy) -> Result<Self, String> {
        let split: BTreeMap<_, _> =
            policy.split.iter().map(|(version, weight)| (version.to_lowercase(), *weight)).collect();
        if split.len() < policy.split.len() || !split.is_empty() && split.values().all(|&weight| weight == 0)
        {
            return Err("split: name each version once, and give one a weight above zero".to_owned());
        }
        let bulkhead = policy
            .bulkhead
            .map(|size| BulkheadConfig { max_concurrent: size.max_concurrent, max_queued: size.max_queued });
        if bulkhead.is_some_and(|size| size.max_concurrent == 0) {
            return Err("bulkhead.max_concurrent: at least 1".to_owned());
        }
        let server_name = policy.tls.as_ref().map(|tls| &*tls.server_name).filter(|name| !name.is_empty());
        if server_name.is_some_and(|name| weft_tls::ServerName::try_from(name).is_err()) {
            return Err("tls.server_name: a DNS name or an IP address, without a port".to_owned());
        }
        let pin_header = Some(&policy.pin_header).filter(|name| !name.is_empty()).map(|name| name.parse());
        let breaker = policy.breaker.filter(|breaker| breaker.enabled != Some(false)).map(breaker);
        Ok(Self {
            timeout: time(policy.timeout).filter(|time| !time.is_zero()),
            connect_timeout: positive("connect_timeout", policy.connect_timeout)?,
            idle_timeout: time(policy.idle_timeout).filter(|time| !time.is_zero()),
            split,
            pin_header: pin_header.transpose().map_err(|_| "pin_header: not the name of a header")?,
            breaker: breaker.transpose().map_err(|fault| format!("breaker.{fault}"))?,
            bulkhead,
            retry: policy
                .retry
                .as_ref()
                .map(retries)
                .transpose()
                .map_err(|fault| format!("retry.{fault}"))?
                .unwrap_or_default(),
        })
    }

    /// `first`, with the keys that it leaves out taken from `second`.
    pub fn merge(first: &ServicePolicy, second: &ServicePolicy) -> ServicePolicy {
        ServicePolicy {
            timeout: first.timeout.or(second.timeout),
            connect_timeout: first.connect_timeout.or(second.connect_timeout),
            idle_timeout: first.idle_timeout.or(second.idle_timeout),
            split: if first.split.is_empty() { &second.split } else { &first.split }.clone(),
            pin_header: if first.pin_header.is_empty() { &second.pin_header } else { &first.pin_header }
                .clone(),
            breaker: first.breaker.or(second.breaker),
            bulkhead: first.bulkhead.or(second.bulkhead),
            retry: first.retry.clone().or_else(|| second.retry.clone()),
            tls: first.tls.clone().or_else(|| second.tls.clone()),
        }
    }
}

fn time(time: Option<prost_types::Duration>) -> Option<Duration> {
    time?.try_into().ok()
}

fn positive(key: &str, given: Option<prost_types::Duration>) -> Result<Option<Duration>, String> {
    match time(given) {
        Some(Duration::ZERO) => Err(format!("{key}: must be more than zero")),
        time => Ok(time),
    }
}

fn number(key: &str, given: Option<u32>, default: u32, range: RangeInclusive<u32>) -> Result<u32, String> {
    let number = Some(given.unwrap_or(default)).filter(|number| range.contains(number));
    number.ok_or_else(|| format!("{key}: from {} to {}", range.start(), range.end()))
}

fn breaker(given: BreakerPolicy) -> Result<BreakerConfig, String> {
    let default = BreakerConfig::default();
    if given.slow_percent.is_some() && given.slow_after.is_none() {
        return Err("slow_percent: needs slow_after".to_owned());
    }
    Ok(BreakerConfig {
        min_calls: number("min_calls", given.min_calls, default.min_calls, 1..=1_000_000_000)?,
        error_percent: number("error_percent", given.error_percent, default.error_percent, 1..=100)?,
        window: positive("window", given.window)?.unwrap_or(default.window),
        buckets: number("buckets", given.buckets, default.buckets, 1..=100)?,
        open_for: positive("open_for", given.open_for)?.unwrap_or(default.open_for),
        slow_after: positive("slow_after", given.slow_after)?,
        slow_percent: number("slow_percent", given.slow_percent, default.slow_percent, 1..=100)?,
    })
}

fn retries(given: &RetryPolicy) -> Result<Retries, String> {
    let (default, wait, budget) =
        (Retries::default(), given.wait.unwrap_or_default(), given.budget.unwrap_or_default());
    let (first, factor, max) =
        (time(wait.time).unwrap_or(FIRST_WAIT), wait.factor.unwrap_or(2.0), time(wait.max));
    if !(1.0..=100.0).contains(&factor) || max.is_some_and(|max| wait.time.is_some() && max < first) {
        return Err("wait: factor is from 1 to 100, and max is not less than time".to_owned());
    }
    let code = |name: &String| {
        grpc::code_named(name)
            .filter(|code| *code != Code::Ok)
            .ok_or(format!("codes: {name:?} is not a gRPC error such as unavailable"))
    };
    let codes: Vec<_> = given.codes.iter().map(code).collect::<Result<_, _>>()?;
    given.statuses.iter().try_for_each(|&status| number("statuses", Some(status), 0, 400..=599).map(drop))?;
    let config = RetryConfig {
        attempts: number("attempts", given.attempts, default.config.attempts, 1..=100)?,
        within: positive("within", given.within)?,
        attempt_timeout: positive("attempt_timeout", given.attempt_timeout)?,
        wait: match wait.kind() {
            WaitKind::None => Wait::None,
            WaitKind::Fixed => Wait::Fixed(first),
            WaitKind::Random => Wait::Random(first, max.ok_or("wait: a random wait needs max")?),
            WaitKind::Incrementing => Wait::Incrementing(first, time(wait.step).unwrap_or(first)),
            WaitKind::Unspecified | WaitKind::Exponential => Wait::Exponential(first, factor),
            WaitKind::Fibonacci => Wait::Fibonacci(first),
        },
        max_wait: max.unwrap_or(default.config.max_wait.max(first)),
        jitter_percent: number(
            "jitter_percent",
            given.jitter_percent,
            default.config.jitter_percent,
            0..=100,
        )?,
        budget: BudgetConfig {
            percent: number("budget.percent", budget.percent, default.config.budget.percent, 0..=10_000)?,
            per_second: budget.per_second.unwrap_or(default.config.budget.per_second),
        },
    };
    Ok(Retries {
        config,
        codes: if codes.is_empty() { default.codes } else { codes },
        statuses: if given.statuses.is_empty() { default.statuses } else { given.statuses.clone() },
        is_all_idempotent: given.idempotent,
        is_written: true,
    })
}
