use http::{HeaderValue, uri::Authority};
use weft_fuzz::{Parser, fields};
use weft_proto::{page_at, parse_name, units};

use crate::{Address, grpc, trace::TraceParent};

/// With those of `weft-proto`.
#[test]
fn wire_values() {
    weft_fuzz::run([timeouts(), addresses(), trace_parents(), times_and_sizes(), names()]);
}

fn timeouts() -> Parser {
    Parser::of_bytes("grpc-timeout", &["1n", "250m", "99999999H"], "n u m S M H 9 9999", |bytes| {
        let time = grpc::parse_timeout(&HeaderValue::from_bytes(bytes).ok()?)?;
        let again = grpc::parse_timeout(&grpc::format_timeout(time)).unwrap();
        assert!(bytes.len() <= 9 && (again == time || time.is_zero()));
        Some(())
    })
}

/// An address has one spelling, which fits in a URI.
fn addresses() -> Parser {
    let seeds = ["Orders.internal.:80", "127.0.0.1:1", "[::ffff:127.0.0.1]:80", "[0:0::1]", "a_b"];
    Parser::of_text("addresses", &seeds, ": :: . [ ] - @ / 0x %1", |text| {
        let address = Address::with_default_port(text, 443).ok()?;
        assert_eq!(address.to_string().parse::<Authority>().unwrap().port_u16(), Some(address.port()));
        assert_eq!(Address::new(address.host(), address.port().into()).as_ref(), Ok(&address));
        assert_eq!(address.to_string().parse(), Ok(address));
        Some(())
    })
}

fn trace_parents() -> Parser {
    let seeds = [
        "00-0123456789abcdef0123456789abcdef-00000000000000a1-01¦a=b,c@d=e",
        "01-00000000000000000000000000000001-1000000000000000-ff-more",
    ];
    Parser::of_text("traceparent", &seeds, "- 00 ff A = , @", |text| {
        let [text, state] = fields(text);
        let parent = TraceParent::parse(text.as_bytes())?;
        assert_eq!(parent.header().as_bytes()[2..], text.as_bytes()[2..55]);
        drop(parent.context(state));
        Some(())
    })
}

fn times_and_sizes() -> Parser {
    let seeds = ["250ms", "1.5s", "1h 30M", "64KiB", "1.5 GB"];
    let words = ". ns us ms s m h d w y EiB 999999999 1000000000ns 18446744073709551615s 0.5s";
    Parser::of_text("times and sizes", &seeds, words, |text| {
        let size = units::size(serde_json::Value::from(text)).ok().map(|size| assert!(size > 0));
        let Ok(time) = units::parse_duration(text) else { return size };
        assert_eq!(
            units::parse_duration(&format!("{}s {}ns", time.as_secs(), time.subsec_nanos())),
            Ok(time)
        );
        Some(())
    })
}

fn names() -> Parser {
    Parser::of_text("names and page tokens", &["Orders-v2.a_b", "1"], "- . _ /", |text| {
        let _ = page_at(0..3_u32, 1, text);
        let name = parse_name(text).ok()?;
        assert!(name.eq_ignore_ascii_case(text) && HeaderValue::try_from(&name).is_ok());
        assert_eq!(parse_name(&name), Ok(name));
        Some(())
    })
}
