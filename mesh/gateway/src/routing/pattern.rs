//! Path patterns: `*` stands for part of a segment, and a `**` segment for any number of segments.

use std::fmt;

use super::normalize::{comparable, normal_path};

/// A pattern such as `/shop.Orders/**` or `/api/*/orders/Get*`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct PathPattern(Vec<String>);

impl TryFrom<String> for PathPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let normal = normal_path(text.trim()).map_err(|cause| format!("the pattern {cause}"))?;
        if normal.contains(['?', ';', '#', '{']) {
            return Err("a pattern is a path with * and **: it has no ?, ;, # or {".to_owned());
        }
        let segments: Vec<_> = segments(&comparable(&normal)).map(str::to_owned).collect();
        if segments.iter().any(|segment| segment.contains("**") && segment != "**") {
            return Err("** stands for whole segments: write /** or a single *".to_owned());
        }
        Ok(Self(segments))
    }
}

/// The segments of a normal path. Many backends ignore a final slash and `;` parameters, so matching does.
pub(crate) fn segments(path: &str) -> impl Iterator<Item = &str> + Clone {
    let mut rest = path;
    // Paths are short, and a plain loop is quicker than `split`'s searcher.
    std::iter::from_fn(move || {
        rest = rest.get(1..).filter(|rest| !rest.is_empty())?;
        let end = rest.bytes().position(|byte| byte == b'/' || byte == b';').unwrap_or(rest.len());
        let segment;
        (segment, rest) = rest.split_at(end);
        if rest.starts_with(';') {
            rest = &rest[rest.find('/').unwrap_or(rest.len())..];
        }
        Some(segment)
    })
}

impl PathPattern {
    /// The segments before the first wildcard.
    pub(crate) fn prefix(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str).take_while(|segment| !segment.contains('*'))
    }

    pub(crate) fn matches(&self, path: &str) -> bool {
        self.matches_from(0, segments(&comparable(path)))
    }

    /// Whether it matches a path that is known to start with its first `known` segments, and goes on with `rest`.
    pub(super) fn matches_from<'a>(&self, known: usize, rest: impl Iterator<Item = &'a str> + Clone) -> bool {
        match &self.0[known..] {
            [all] if all == "**" => true,
            pattern => glob(
                pattern,
                rest,
                |segment| segment == "**",
                |pattern, segment| matches_text(pattern, segment.bytes()),
            ),
        }
    }
}

/// Whether a text fits a pattern in which `*` stands for anything.
pub(crate) fn matches_text(pattern: &str, text: impl Iterator<Item = u8> + Clone) -> bool {
    glob(pattern.as_bytes(), text, |&byte| byte == b'*', |&wanted, byte| wanted == byte)
}

/// Goes back only to the latest star, so no input takes more than pattern × input steps.
fn glob<P, I: Iterator + Clone>(
    pattern: &[P],
    mut input: I,
    is_star: impl Fn(&P) -> bool,
    matches: impl Fn(&P, I::Item) -> bool,
) -> bool {
    let (mut at, mut latest_star) = (0, None);
    loop {
        if pattern.get(at).is_some_and(&is_star) {
            at += 1;
            latest_star = Some((at, input.clone()));
            continue;
        }
        let Some(item) = input.next() else { return at == pattern.len() };
        if pattern.get(at).is_some_and(|wanted| matches(wanted, item)) {
            at += 1;
        } else if let Some((after_star, resume)) = &mut latest_star {
            resume.next();
            (at, input) = (*after_star, resume.clone());
        } else {
            return false;
        }
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "/{}", self.0.join("/"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, path: &str) -> bool {
        PathPattern::try_from(pattern.to_owned()).unwrap().matches(path)
    }

    #[test]
    fn stars_stay_in_a_segment_and_double_stars_cross_them() {
        for (pattern, path, expected) in [
            ("/shop.Orders/**", "/shop.Orders/Get", true),
            ("/shop.Orders/**", "/shop.Orders", true),
            ("/shop.Orders/**", "/shop.OrdersAdmin/Get", false),
            ("/shop.Orders/**", "/shop.orders/Get", false),
            ("/shop.*/Get*", "/shop.Carts/GetAll", true),
            ("/*", "/a/b", false),
            ("/**/x/*.css", "/a/x/b/x/c.css", true),
            ("/**/x/*.css", "/a/x/b/c.css", false),
            ("/admin/users", "/admin;v=1/users/", true),
            ("/", "/", true),
            ("/users:delete", "/users%3Adelete", true),
            ("/a%40b", "/a@b", true),
            ("/café", "/caf%C3%A9", true),
        ] {
            assert_eq!(matches(pattern, path), expected, "{pattern} {path}");
        }
    }

    #[test]
    fn a_pattern_that_could_never_match_is_refused() {
        for text in ["shop.Orders/**", "/a**", "/a?b=1", "/users/{id}"] {
            assert!(PathPattern::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
