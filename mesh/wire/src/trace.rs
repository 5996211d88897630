//! W3C trace context, between headers and the spans of `tracing`.

use std::cell::RefCell;

use bytes::{BufMut, BytesMut};
use http::{HeaderMap, HeaderName, HeaderValue, Request};
use opentelemetry::{
    Context,
    trace::{SpanContext, TraceContextExt, TraceFlags, TraceId},
};
use tonic::Code;
use tracing::{Span, field::Empty};
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::grpc;

/// The header that names a call's trace, and its parent in it.
pub static PARENT: HeaderName = HeaderName::from_static("traceparent");
/// The header in which vendors add to that.
pub static STATE: HeaderName = HeaderName::from_static("tracestate");
/// The target of all Weft's spans.
pub const TARGET: &str = "weft::trace";

const LENGTH: usize = 55;
const HEADERS_PER_BATCH: usize = 64;
const SAMPLED: u8 = 1;

thread_local! {
    /// Left alone, fastrand seeds itself from the clock, which replicas can share.
    static RANDOM: RefCell<fastrand::Rng> =
        RefCell::new(fastrand::Rng::with_seed(getrandom::u64().unwrap_or_else(|_| fastrand::u64(..))));
    /// Headers are slices of one allocation, so making and cloning one allocates nothing.
    static BATCH: RefCell<BytesMut> = RefCell::default();
}

/// A `traceparent`. OpenTelemetry's propagator is too slow to run on every call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceParent {
    trace: [u8; 16],
    span: [u8; 8],
    flags: u8,
}

impl TraceParent {
    /// The start of a trace that is not recorded.
    pub fn unsampled() -> Self {
        RANDOM.with_borrow_mut(|random| {
            let trace = (u128::from(random.u64(1..)) << 64 | u128::from(random.u64(..))).to_be_bytes();
            Self { trace, span: random.u64(1..).to_be_bytes(), flags: 0 }
        })
    }

    /// By <https://www.w3.org/TR/trace-context/#traceparent-header>: a later version may have more fields.
    pub fn parse(text: &[u8]) -> Option<Self> {
        fn field<const N: usize>(digits: &[u8]) -> Option<[u8; N]> {
            let mut bytes = [0; N];
            hex::decode_to_slice(digits, &mut bytes).ok().map(|()| bytes)
        }
        let (known, rest) = text.split_at_checked(LENGTH)?;
        let [version] = field(&known[..2])?;
        let (trace, span, [flags]) = (field(&known[3..35])?, field(&known[36..52])?, field(&known[53..])?);
        let is_valid = [known[2], known[35], known[52]] == *b"---"
            && !known.iter().any(u8::is_ascii_uppercase)
            && version != 0xff
            && (rest.is_empty() || version > 0 && rest[0] == b'-')
            && trace != [0; 16]
            && span != [0; 8];
        is_valid.then_some(Self { trace, span, flags })
    }

    /// Nothing unless the headers have exactly one, and it is valid.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let mut values = headers.get_all(&PARENT).iter();
        Self::parse(values.next().filter(|_| values.next().is_none())?.as_bytes())
    }

    /// The trace's id.
    pub fn trace_id(self) -> TraceId {
        TraceId::from_bytes(self.trace)
    }

    /// Whether the caller records the trace.
    pub fn is_sampled(self) -> bool {
        self.flags & SAMPLED != 0
    }

    /// The same place in the trace, marked as not recorded.
    pub fn without_sampling(self) -> Self {
        Self { flags: self.flags & !SAMPLED, ..self }
    }

    /// As the parent of a span here. A `state` that is not valid is left out.
    pub fn context(self, state: &str) -> Context {
        let (span, flags) = (u64::from_be_bytes(self.span).into(), TraceFlags::new(self.flags & SAMPLED));
        let state = Some(state).filter(|state| !state.is_empty()).and_then(|state| state.parse().ok());
        let parent = SpanContext::new(self.trace_id(), span, flags, true, state.unwrap_or_default());
        Context::new().with_remote_span_context(parent)
    }

    /// Makes it the parent of a span that has not started, or else adds a link to it.
    pub fn relate(self, span: &Span, state: &str, is_parent: bool) {
        let context = self.context(state);
        match is_parent {
            true => drop(span.set_parent(context)),
            false => span.add_link(context.span().span_context().clone()),
        }
    }

    /// As a header's value.
    pub fn header(self) -> HeaderValue {
        let mut text = [b'-'; LENGTH];
        for (bytes, at) in [(&[0][..], 0), (&self.trace, 3), (&self.span, 36), (&[self.flags], 53)] {
            hex::encode_to_slice(bytes, &mut text[at..at + 2 * bytes.len()]).expect("two digits a byte");
        }
        let text = BATCH.with_borrow_mut(|batch| {
            if batch.capacity() < LENGTH {
                *batch = BytesMut::with_capacity(LENGTH * HEADERS_PER_BATCH);
            }
            batch.put_slice(&text);
            batch.split().freeze()
        });
        let mut value = HeaderValue::from_maybe_shared(text).expect("hexadecimal digits");
        // It differs on every call, so it would only push useful entries out of the HPACK table.
        value.set_sensitive(true);
        value
    }
}

/// The `tracestate` of these headers, or empty text.
pub fn state_of(headers: &HeaderMap) -> &str {
    headers.get(&STATE).and_then(|state| state.to_str().ok()).unwrap_or_default()
}

/// Names `span` as the parent in the headers. It does nothing for a span that OpenTelemetry does not know.
pub fn inject(span: &Span, headers: &mut HeaderMap) -> Option<TraceParent> {
    let context = span.context();
    let span = context.span();
    let own = Some(span.span_context()).filter(|own| own.is_valid())?;
    let flags = own.trace_flags().to_u8();
    let parent = TraceParent { trace: own.trace_id().to_bytes(), span: own.span_id().to_bytes(), flags };
    headers.insert(&PARENT, parent.header());
    if let Ok(state) = HeaderValue::try_from(own.trace_state().header())
        && !state.is_empty()
    {
        headers.entry(&STATE).or_insert(state);
    }
    Some(parent)
}

/// A span for serving a call, in its caller's trace. Give it to tonic's `Server::trace_fn`.
/// Health checks and reflection get none.
pub fn server_span<B>(request: &Request<B>) -> Span {
    let (path, headers) = (request.uri().path(), request.headers());
    if path.starts_with("/grpc.health.") || path.starts_with("/grpc.reflection.") {
        return Span::none();
    }
    let parent = TraceParent::of(headers).map(|parent| parent.context(state_of(headers)));
    serving(path.trim_start_matches('/'), parent)
}

/// A span for serving a call with this parent. The headers then name it, for work that the call leaves behind.
pub fn continuing(name: &str, parent: TraceParent, headers: &mut HeaderMap) -> Span {
    let span = serving(name, Some(parent.context(state_of(headers))));
    inject(&span, headers);
    span
}

/// A span for serving a call. A gRPC call is named `SERVICE/METHOD`.
pub fn serving(name: &str, parent: Option<Context>) -> Span {
    let method = name.split_once('/').filter(|(_, method)| !method.is_empty() && !name.contains(' '));
    let span = tracing::info_span!(
        target: TARGET,
        parent: None,
        "serve",
        otel.name = name,
        otel.kind = "server",
        rpc.system = method.map(|_| "grpc"),
        rpc.service = method.map(|(service, _)| service),
        rpc.method = method.map(|(_, method)| method),
        otel.status_description = Empty
    );
    // It fails only where nothing is traced.
    let _ = span.set_parent(parent.unwrap_or_default());
    span
}

/// Adds a call's status to its span, with the cause if the call counts as failed.
pub fn conclude(span: &Span, code: Code, failure: Option<&str>) {
    span.set_attribute("rpc.grpc.status_code", code as i64);
    if let Some(cause) = failure {
        let cause = if cause.is_empty() { grpc::CODE_NAMES[code as usize] } else { cause };
        span.record("otel.status_description", cause);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const VALID: &str = "00-0123456789abcdef0123456789abcdef-00000000000000a1-01";

    fn parse(text: &str) -> Option<TraceParent> {
        TraceParent::parse(text.as_bytes())
    }

    #[test]
    fn a_header_is_written_as_it_was_read() {
        let parent = parse(VALID).unwrap();
        assert!(parent.is_sampled());
        assert_eq!(parent.trace_id().to_string(), "0123456789abcdef0123456789abcdef");
        assert_eq!(parent.header(), VALID);
    }

    #[test]
    fn only_a_later_version_may_have_more_fields() {
        assert_eq!(parse(&format!("01{}-more", &VALID[2..])), parse(VALID));
        assert_eq!(parse(&format!("01{}more", &VALID[2..])), None);
        assert_eq!(parse(&format!("{VALID}-more")), None);
    }

    #[test]
    fn what_the_specification_forbids_is_no_parent() {
        let no_trace = format!("00-{}{}", "0".repeat(32), &VALID[35..]);
        let (no_span, version) = (VALID.replace("a1", "00"), format!("ff{}", &VALID[2..]));
        for text in
            [no_trace, no_span, version, VALID.to_uppercase(), VALID.replace('-', "_"), VALID[1..].into()]
        {
            assert_eq!(parse(&text), None, "{text}");
        }
        let twice = HeaderMap::from_iter([0, 1].map(|_| (PARENT.clone(), VALID.parse().unwrap())));
        assert_eq!(TraceParent::of(&twice), None);
    }

    #[test]
    fn new_traces_differ_and_are_valid() {
        let parents = Vec::from_iter((0..200).map(|_| TraceParent::unsampled()));
        assert!(parents.windows(2).all(|pair| pair[0].trace != pair[1].trace));
        assert!(parents.iter().all(|parent| TraceParent::parse(parent.header().as_bytes()) == Some(*parent)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(9), ..Default::default() })]

        #[test]
        fn a_changed_byte_never_panics(at in 0..LENGTH, byte: u8) {
            let mut text = VALID.as_bytes().to_vec();
            text[at] = byte;
            prop_assert!(TraceParent::parse(&text).is_none() || byte == b'-' || byte.is_ascii_hexdigit());
        }
    }
}
