//! The parts of <https://github.com/grpc/grpc/blob/master/doc/PROTOCOL-HTTP2.md> that a proxy reads.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use tonic::Code;

/// The header with a call's status.
pub static STATUS: HeaderName = HeaderName::from_static("grpc-status");
/// The header with the time that a call has left.
pub static TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");

/// Before each message: whether it is compressed, and its length.
pub const PREFIX_BYTES: usize = 5;

const MAX_TIMEOUT_VALUE: u128 = 99_999_999;
const NANOS_PER_UNIT: [(u8, u64); 6] = [
    (b'n', 1),
    (b'u', 1_000),
    (b'm', 1_000_000),
    (b'S', 1_000_000_000),
    (b'M', 60_000_000_000),
    (b'H', 3_600_000_000_000),
];

/// Whether a content type is gRPC's. gRPC-Web's is not.
pub fn is_content_type(value: &HeaderValue) -> bool {
    matches!(value.as_bytes().strip_prefix(b"application/grpc"), Some([] | [b'+' | b';', ..]))
}

/// Whether these are the headers of a gRPC request or reply.
pub fn is_grpc(headers: &HeaderMap) -> bool {
    headers.get(http::header::CONTENT_TYPE).is_some_and(is_content_type)
}

/// The status in trailers, or in the headers of a trailers-only reply.
pub fn status(headers: &HeaderMap) -> Option<Code> {
    // There are few, and comparing them is quicker than hashing the name.
    headers.iter().find(|(name, _)| **name == STATUS).map(|(_, value)| Code::from_bytes(value.as_bytes()))
}

/// Adds a message with its prefix.
pub fn put_message(body: &mut Vec<u8>, message: &impl prost::Message) {
    let start = body.len() + PREFIX_BYTES;
    body.resize(start, 0);
    // Only the checked `encode` would measure the whole message first.
    message.encode_raw(body);
    let length = (body.len() - start) as u32;
    body[start - 4..start].copy_from_slice(&length.to_be_bytes());
}

/// Reads a `grpc-timeout`.
pub fn parse_timeout(value: &HeaderValue) -> Option<Duration> {
    let (unit, digits) = value.as_bytes().split_last()?;
    let (_, nanos) = NANOS_PER_UNIT.iter().find(|(letter, _)| letter == unit)?;
    if !(1..=8).contains(&digits.len()) || !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let count = digits.iter().fold(0, |count, digit| count * 10 + u64::from(digit - b'0'));
    Some(Duration::from_nanos(count.saturating_mul(*nanos)))
}

/// Writes a `grpc-timeout`, rounded up so that the backend never gives up before its caller.
pub fn format_timeout(left: Duration) -> HeaderValue {
    let (count, unit) = NANOS_PER_UNIT
        .iter()
        .map(|&(unit, nanos)| (left.as_nanos().div_ceil(nanos.into()).max(1), char::from(unit)))
        .find(|(count, _)| *count <= MAX_TIMEOUT_VALUE)
        .unwrap_or((MAX_TIMEOUT_VALUE, 'H'));
    let mut value = HeaderValue::try_from(format!("{count}{unit}")).expect("digits and a letter");
    // It differs on every call, so it would only push useful entries out of the HPACK table.
    value.set_sensitive(true);
    value
}

/// The status of a call whose stream was reset.
pub fn code_of_reset(reason: h2::Reason) -> Code {
    match reason {
        h2::Reason::REFUSED_STREAM => Code::Unavailable,
        h2::Reason::CANCEL => Code::Cancelled,
        h2::Reason::ENHANCE_YOUR_CALM => Code::ResourceExhausted,
        h2::Reason::INADEQUATE_SECURITY => Code::PermissionDenied,
        _ => Code::Internal,
    }
}

/// The status that stands for an HTTP reply without `grpc-status`. Errors follow
/// <https://github.com/grpc/grpc/blob/master/doc/http-grpc-status-mapping.md>.
pub fn code_of_http(status: StatusCode) -> Code {
    match status.as_u16() {
        ..400 => Code::Ok,
        400 => Code::Internal,
        401 => Code::Unauthenticated,
        403 => Code::PermissionDenied,
        404 => Code::Unimplemented,
        429 | 502..=504 => Code::Unavailable,
        _ => Code::Unknown,
    }
}

/// The status with this name, in any letter case.
pub fn code_named(name: &str) -> Option<Code> {
    CODE_NAMES
        .iter()
        .position(|known| known.eq_ignore_ascii_case(name))
        .map(|number| Code::from(number as i32))
}

/// The names of the status codes, by number.
pub const CODE_NAMES: [&str; 17] = [
    "ok",
    "cancelled",
    "unknown",
    "invalid_argument",
    "deadline_exceeded",
    "not_found",
    "already_exists",
    "permission_denied",
    "resource_exhausted",
    "failed_precondition",
    "aborted",
    "out_of_range",
    "unimplemented",
    "internal",
    "unavailable",
    "data_loss",
    "unauthenticated",
];

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn timeouts_are_read_by_the_specification() {
        let parse = |text| parse_timeout(&HeaderValue::from_static(text));
        assert_eq!(parse("2M"), Some(Duration::from_secs(120)));
        assert_eq!(parse("2m"), Some(Duration::from_millis(2)));
        assert_eq!(parse("99999999H"), Some(Duration::from_nanos(u64::MAX)));
        for text in ["", "S", "1", "1s", "-1S", "+1S", "1.5S", "123456789S"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_written_timeout_is_never_shorter_and_hardly_longer(nanos in 1..u64::MAX / 2, shift in 0..62u32) {
            let left = Duration::from_nanos(u64::max(nanos >> shift, 1));
            let value = format_timeout(left);
            let read = parse_timeout(&value).unwrap();
            prop_assert!(value.len() <= 9 && left <= read && read <= left + left / 10_000);
        }
    }
}
