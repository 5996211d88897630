use std::net::IpAddr;

use http::{HeaderMap, HeaderValue, Uri};
use percent_encoding::percent_decode_str;
use weft_fuzz::{Parser, fields};
use weft_server::Network;

use crate::{
    forwarded::extend_chain,
    routing::{PathPattern, comparable, normalize, segments},
    settings::FixedAddress,
};

#[test]
fn gateway_routing() {
    weft_fuzz::run([paths(), patterns(), forwarded_for(), fixed_addresses()]);
}

fn normal(text: &str) -> Option<Uri> {
    let mut uri = text.parse().ok()?;
    normalize(&mut uri).ok().map(|()| uri)
}

/// A normal path stays so, and a backend that decodes it finds no other segments than the gateway.
fn paths() -> Parser {
    let seeds = ["/shop.Orders/Get", "//a/%2e%2E/b;v=1/./café/?c=%2f/../", "http://h/.a/b%3Ac%20"];
    Parser::of_text("paths", &seeds, "/ . .. /.. ; ? # %2e %2F %5c %3b %25 %00 %41 %c0%ae", |text| {
        let uri = normal(text)?;
        assert_eq!(normal(&uri.to_string()).as_ref(), Some(&uri));
        assert_eq!(uri.query(), text.parse::<Uri>().unwrap().query());
        let path = uri.path();
        assert!(path.is_ascii() && path.len() <= 3 * text.len());
        let decode = |text| percent_decode_str(text).decode_utf8_lossy();
        for segment in segments(path).map(decode) {
            assert!(!["", ".", ".."].contains(&&*segment) && !segment.contains(['/', '\\', '\0']));
        }
        let compared = comparable(path);
        assert!(segments(&compared).map(decode).eq(segments(path).map(decode)));
        Some(())
    })
}

/// The textbook's table, which never goes back.
fn fits<T: PartialEq>(pattern: &[T], input: &[T], star: &T, matches: impl Fn(&T, &T) -> bool) -> bool {
    let mut reached = Vec::from_iter((0..=input.len()).map(|length| length == 0));
    for part in pattern {
        let is_reached = |at: usize| match part == star {
            true => reached[..=at].contains(&true),
            false => at > 0 && reached[at - 1] && matches(part, &input[at - 1]),
        };
        reached = (0..=input.len()).map(is_reached).collect();
    }
    reached[input.len()]
}

fn patterns() -> Parser {
    let seeds =
        ["/a.*/G*t¦/a.b/Get", "/**/x/*.c/**¦/a/x/b/x/c.c;v/", "/a%40/*a*b¦/a@/aab", "/**/a/**/b¦/a/a/b"];
    Parser::of_text("patterns", &seeds, "/ * /** /* a b /a /x ; %3A", |text| {
        let [pattern, path] = fields(text);
        // Matching takes pattern × path steps, and an operator writes the pattern.
        let pattern = PathPattern::try_from(pattern.to_owned()).ok().filter(|_| pattern.len() < 100)?;
        let (written, uri) = (pattern.to_string(), normal(path)?);
        let (matches, path) = (pattern.matches(uri.path()), comparable(uri.path()));
        let [wanted, given] = [&*written, &path].map(|text| Vec::from_iter(segments(text)));
        let in_segment = |a: &&str, b: &&str| fits(a.as_bytes(), b.as_bytes(), &b'*', u8::eq);
        assert!(path.len() > 200 || matches == fits(&wanted, &given, &"**", in_segment));
        assert!(!matches || given.starts_with(&Vec::from_iter(pattern.prefix())));
        Some(())
    })
}

/// Nothing that a caller writes before a trusted proxy's entry changes the origin.
fn forwarded_for() -> Parser {
    let (trusted, peer) =
        ([Network::try_from("10.0.0.0/8".to_owned()).unwrap()], IpAddr::from([10, 0, 0, 1]));
    let seeds = ["192.0.2.9, 10.0.0.3", "[::ffff:10.0.0.2]:80,unknown, 2001:db8::1"];
    Parser::of_bytes("x-forwarded-for", &seeds, ", : . [ ] ; 10.0.0.2", move |claim| {
        let extend = |end: &[u8]| {
            let mut headers = HeaderMap::new();
            headers.insert("x-forwarded-for", HeaderValue::from_bytes(&[claim, end].concat()).ok()?);
            Some(extend_chain(&headers, (peer, &HeaderValue::from_static("10.0.0.1")), &trusted))
        };
        let (origin, chain) = extend(b"")?;
        assert!(origin == origin.to_canonical() && chain.as_bytes().ends_with(b", 10.0.0.1"));
        assert_eq!(extend(b", 192.0.2.1, 10.0.0.2")?.0, IpAddr::from([192, 0, 2, 1]));
        Some(())
    })
}

fn fixed_addresses() -> Parser {
    let seeds = ["a:1", "HTTPS://b/", "h2c://[::1]:2", "grpcs://c"];
    Parser::of_text("fixed addresses", &seeds, ":// : / . http grpc", |text| {
        let address = FixedAddress::try_from(text.to_owned()).ok()?;
        assert_eq!(address.to_string().try_into(), Ok(address));
        Some(())
    })
}
