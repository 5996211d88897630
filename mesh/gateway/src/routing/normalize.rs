//! Gives each path one spelling, so that the gateway and the backend cannot read it differently.

use std::borrow::Cow;

use http::Uri;
use weft_proto::{Error, ErrorKind};

/// Rewrites the URI's path if it is not in its normal form.
pub(crate) fn normalize(uri: &mut Uri) -> Result<(), Error> {
    if is_plain(uri.path().as_bytes()) {
        return Ok(());
    }
    let malformed = |cause: &str| ErrorKind::MalformedCall.because(format!("the path {cause}"));
    let mut path = normal_path(uri.path()).map_err(malformed)?;
    if let Some(query) = uri.query() {
        path = format!("{path}?{query}");
    }
    let mut parts = uri.clone().into_parts();
    parts.path_and_query = Some(path.try_into().map_err(|_| malformed("is too long"))?);
    *uri = Uri::from_parts(parts).map_err(|_| malformed("is not valid"))?;
    Ok(())
}

/// A normal path as routes and quotas see it. Many backends decode `%3A` and the like before they
/// route, so those count as their characters. Others tell them apart, so they are forwarded as they came.
pub(crate) fn comparable(path: &str) -> Cow<'_, str> {
    let Some((start, rest)) = path.split_once('%') else { return path.into() };
    let decoded = rest.split('%').map(|piece| {
        let byte = piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        match byte.filter(|byte| byte.is_ascii_graphic() && !b"%;".contains(byte)) {
            Some(byte) => format!("{}{}", char::from(byte), &piece[2..]),
            None => format!("%{piece}"),
        }
    });
    (start.to_owned() + &decoded.collect::<String>()).into()
}

fn is_plain(path: &[u8]) -> bool {
    let pairs = path.iter().zip(path.iter().skip(1));
    path.first() == Some(&b'/')
        && !pairs.fold(false, |is_odd, (&before, &byte)| {
            is_odd
                | (byte == b'%')
                | (byte == b'\\')
                | (byte > 127)
                | (before == b'/') & matches!(byte, b'/' | b'.' | b';')
        })
}

/// RFC 3986, 6.2.2, and empty segments go too. The error completes "the path …".
pub(super) fn normal_path(path: &str) -> Result<String, &'static str> {
    let mut segments = Vec::new();
    let mut ends_in_slash = false;
    for segment in path.strip_prefix('/').ok_or("does not start with /")?.split('/') {
        let segment = normal_escapes(segment)?;
        ends_in_slash = matches!(&*segment, "" | "." | "..");
        match segment.split_once(';') {
            // Servlet containers drop what follows `;` first, and would see a dot segment.
            Some(("" | "." | "..", _)) => return Err("has a segment that is only a parameter"),
            _ if segment == ".." => drop(segments.pop()),
            _ if !ends_in_slash => segments.push(segment),
            _ => {}
        }
    }
    segments.extend(ends_in_slash.then(String::new));
    Ok(format!("/{}", segments.join("/")))
}

fn normal_escapes(segment: &str) -> Result<String, &'static str> {
    let (mut normal, mut bytes) = (String::new(), segment.bytes());
    while let Some(first) = bytes.next() {
        let byte = if first == b'%' {
            let mut digit = || char::from(bytes.next()?).to_digit(16);
            digit().zip(digit()).map(|(high, low)| (high * 16 + low) as u8).ok_or("has a broken % escape")?
        } else {
            first
        };
        match byte {
            b'/' | b'\\' | 0 => return Err("has a backslash, an escaped slash or a NUL"),
            _ if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => normal.push(byte.into()),
            _ if first != b'%' && byte.is_ascii_graphic() => normal.push(byte.into()),
            _ => normal.push_str(&format!("%{byte:02X}")),
        }
    }
    Ok(normal)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn normal(text: &str) -> Option<String> {
        let mut uri: Uri = text.parse().unwrap();
        normalize(&mut uri).ok().map(|()| uri.to_string())
    }

    #[test]
    fn other_spellings_become_the_normal_one() {
        for (typed, expected) in [
            ("//shop.Orders//Get", "/shop.Orders/Get"),
            ("/shop%2EOrders/%47et", "/shop.Orders/Get"),
            ("/open/%2e%2E/admin/./x/?a=%2f/../", "/admin/x/?a=%2f/../"),
            ("/../..", "/"),
            ("/café/%c3%a9%20", "/caf%C3%A9/%C3%A9%20"),
            ("/.well-known/a;v=1", "/.well-known/a;v=1"),
        ] {
            assert_eq!(normal(typed).as_deref(), Some(expected));
        }
    }

    #[test]
    fn an_escaped_delimiter_is_forwarded_as_it_came_but_compared_as_itself() {
        assert_eq!(normal("/users%3adelete").unwrap(), "/users%3Adelete");
        assert_eq!(comparable("/users%3Adelete/a%40b%20%253A"), "/users:delete/a@b%20%253A");
    }

    #[test]
    fn paths_that_backends_read_differently_are_refused() {
        for text in
            ["/a%2Fb", "/a%5cb", "/a\\b", "/a%00", "/a%4", "/a%zz", "/open/..;/admin", "/;x/admin", "*"]
        {
            assert_eq!(normal(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_normal_form_is_stable_and_the_shortcut_agrees(path in "/([/.a;]|%2e|%41|%25|é){0,10}") {
            let slow = normal_path(&path).ok();
            prop_assert_eq!(&normal(&path), &slow);
            prop_assert_eq!(slow.as_deref().and_then(normal), slow);
        }
    }
}
