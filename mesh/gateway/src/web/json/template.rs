//! The path of a `google.api.http` option, such as `/v1/{name=shops/*/orders/*}:cancel`.

use std::{ops::Range, str::FromStr};

const MAX_SEGMENTS: usize = 64;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Template {
    pub(super) segments: Vec<Segment>,
    /// Each field's path, with the segments that fill it.
    pub(super) variables: Vec<(String, Range<usize>)>,
    /// What follows a last `:`, or nothing.
    pub(super) verb: String,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Segment {
    Literal(String),
    /// `*`
    One,
    /// `**`
    Rest,
}

impl FromStr for Template {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.strip_prefix('/').ok_or("it does not start with /")?;
        let (mut rest, verb) =
            text.rsplit_once(':').filter(|(_, verb)| !verb.contains(['/', '}'])).unwrap_or((text, ""));
        let mut template = Self { segments: Vec::new(), variables: Vec::new(), verb: verb.to_owned() };
        while !rest.is_empty() {
            if let Some(inside) = rest.strip_prefix('{') {
                let (variable, after) = inside.split_once('}').ok_or("a { is not closed")?;
                let (field, pattern) = variable.split_once('=').unwrap_or((variable, "*"));
                let start = template.segments.len();
                pattern.split('/').try_for_each(|segment| template.push(segment))?;
                let end = if pattern.ends_with("**") { usize::MAX } else { template.segments.len() };
                template.variables.push((field.to_owned(), start..end));
                rest = after
                    .strip_prefix('/')
                    .or(after.is_empty().then_some(""))
                    .ok_or("a variable is not a whole segment")?;
            } else {
                let segment;
                (segment, rest) = rest.split_once('/').unwrap_or((rest, ""));
                template.push(segment)?;
            }
        }
        Ok(template)
    }
}

impl Template {
    fn push(&mut self, segment: &str) -> Result<(), &'static str> {
        if self.segments.last() == Some(&Segment::Rest) || self.segments.len() == MAX_SEGMENTS {
            return Err("it goes on after **, or has more than 64 segments");
        }
        self.segments.push(match segment {
            "*" => Segment::One,
            "**" => Segment::Rest,
            _ if segment.is_empty() || segment.contains(['*', '{', '}']) => {
                return Err("a segment is empty, or only partly a variable");
            }
            _ => Segment::Literal(segment.to_owned()),
        });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn variables_cover_their_segments() {
        let template: Template = "/v1/{a.b=shops/*}/{c}/{d=**}:cancel".parse().unwrap();
        let expected =
            [("a.b", 1..3), ("c", 3..4), ("d", 4..usize::MAX)].map(|(name, range)| (name.to_owned(), range));
        assert_eq!((&template.variables[..], &*template.verb), (&expected[..], "cancel"));
        for text in ["v1", "/a//b", "/{a", "/x{a}", "/{a}x", "/**/a", "/{a={b}}", "/a*"] {
            assert!(text.parse::<Template>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn every_variable_starts_at_a_segment(text in "/([/{}=*:aé]|\\{a\\}|\\*\\*){0,10}") {
            if let Ok(template) = text.parse::<Template>() {
                prop_assert!(template.variables.iter().all(|(_, range)| range.start < template.segments.len()));
            }
        }
    }
}
