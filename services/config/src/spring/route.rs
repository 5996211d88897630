//! What a GET asks for.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use weft_proto::{Error, ErrorKind};

use crate::{format::Format, reply::Shape};

#[derive(Debug, PartialEq)]
pub(super) struct Route<'a> {
    pub(super) application: &'a str,
    pub(super) profiles: &'a str,
    pub(super) label: &'a str,
    pub(super) shape: Shape,
    pub(super) keep_placeholders: bool,
}

pub(super) fn unknown() -> Error {
    ErrorKind::NoRoute.because(
        "expected GET /config/APPLICATION/PROFILES[/LABEL[/FILE]] or /config/APPLICATION-PROFILES.yml",
    )
}

/// Decoded once. What they hold is checked with the query.
pub(super) fn segments(path: &str) -> Result<Vec<Cow<'_, str>>, Error> {
    let decoded = path
        .strip_suffix('/')
        .unwrap_or(path)
        .split('/')
        .map(|segment| percent_decode_str(segment).decode_utf8());
    decoded.collect::<Result<_, _>>().map_err(|_| ErrorKind::BadRequest.because("the path is not UTF-8"))
}

/// `APPLICATION-PROFILES.EXT`.
fn merged(name: &str) -> Option<(&str, &str, Format)> {
    let (application, profiles) = name.rsplit_once('.')?.0.rsplit_once('-')?;
    Some((application, profiles, Format::of(name)?))
}

impl<'a> Route<'a> {
    pub(super) fn parse(segments: &[&'a str], query: &str) -> Result<Self, Error> {
        let option = |name: &str| {
            form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value)
        };
        let is_off = |value: Cow<'_, str>| ["false", "off", "no", "0"].contains(&&*value.to_lowercase());
        let environment = Shape::Environment { with_origins: false };
        let (application, profiles, label, shape) = match *segments {
            [name] | [_, name] if Format::of(name).is_some() => {
                let (application, profiles, format) = merged(name).ok_or_else(unknown)?;
                (
                    application,
                    profiles,
                    if segments.len() == 2 { segments[0] } else { "" },
                    Shape::Merged(format),
                )
            }
            [application, profiles] => (application, profiles, "", environment),
            [application, profiles, ref path @ ..]
                if option("useDefaultLabel").is_some_and(|value| !is_off(value)) =>
            {
                (application, profiles, "", Shape::File(path.join("/")))
            }
            [application, profiles, label] => (application, profiles, label, environment),
            [application, profiles, label, ref path @ ..] => {
                (application, profiles, label, Shape::File(path.join("/")))
            }
            _ => return Err(unknown()),
        };
        // An application fills its placeholders itself, from its own environment too.
        let keep_placeholders =
            matches!(shape, Shape::Environment { .. }) || option("resolvePlaceholders").is_some_and(is_off);
        Ok(Self { application, profiles, label, shape, keep_placeholders })
    }
}
