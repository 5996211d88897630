//! Who may use a route.

use std::{fmt, path::PathBuf, time::Duration};

use http::Uri;
use jsonwebtoken::{Algorithm, AlgorithmFamily};
use serde::{
    Deserialize, Deserializer,
    de::{self, value::MapAccessDeserializer},
};
use weft_proto::units;

use super::values;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Auth {
    None,
    /// A login of the user service.
    User,
    Jwt(Box<JwtSettings>),
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct JwtSettings {
    pub(crate) issuer: String,
    #[serde(deserialize_with = "values::list")]
    pub(crate) audience: Vec<String>,
    pub(crate) jwks: KeySource,
    pub(crate) ca_file: Option<PathBuf>,
    #[serde(default, deserialize_with = "units::positive_duration")]
    pub(crate) refresh: Option<Duration>,
    #[serde(default = "default_algorithms", deserialize_with = "values::list")]
    pub(crate) algorithms: Vec<SigningAlgorithm>,
    pub(crate) user_claim: Option<String>,
    pub(crate) roles_claim: Option<String>,
    #[serde(default)]
    pub(crate) forward_token: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum KeySource {
    File(PathBuf),
    Url(Uri),
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct SigningAlgorithm(pub(crate) Algorithm);

fn default_algorithms() -> Vec<SigningAlgorithm> {
    [Algorithm::RS256, Algorithm::ES256].map(SigningAlgorithm).into()
}

impl Auth {
    pub(super) fn check(&self) -> Result<(), String> {
        let Self::Jwt(jwt) = self else { return Ok(()) };
        if jwt.issuer.is_empty()
            || jwt.algorithms.is_empty()
            || jwt.audience.is_empty()
            || jwt.audience.contains(&String::new())
        {
            return Err("auth.jwt: issuer, audience and algorithms cannot be empty".to_owned());
        }
        match &jwt.jwks {
            KeySource::File(path) => match crate::auth::read_key_file(path) {
                Ok(keys) if keys.is_empty() => {
                    Err(format!("auth.jwt.jwks: {}: no public signing key", path.display()))
                }
                read => read.map(drop).map_err(|cause| format!("auth.jwt.jwks: {cause}")),
            },
            KeySource::Url(_) => Ok(()),
        }
    }
}

impl<'de> Deserialize<'de> for Auth {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Written {
            jwt: Box<JwtSettings>,
        }

        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Auth;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("none, user, or {jwt: {issuer, audience, jwks}}")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Auth, E> {
                match &*text.trim().to_ascii_lowercase() {
                    "none" => Ok(Auth::None),
                    "user" => Ok(Auth::User),
                    _ => Err(E::custom(format_args!("expected {}", &self as &dyn de::Expected))),
                }
            }

            fn visit_map<A: de::MapAccess<'de>>(self, entries: A) -> Result<Auth, A::Error> {
                Written::deserialize(MapAccessDeserializer::new(entries))
                    .map(|written| Auth::Jwt(written.jwt))
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}

impl TryFrom<String> for KeySource {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if !text.contains("://") {
            return Ok(Self::File(text.into()));
        }
        let url =
            text.trim().parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        url.map(Self::Url).ok_or("expected a file, or an https:// or http:// URL")
    }
}

impl TryFrom<String> for SigningAlgorithm {
    type Error = &'static str;

    /// With a shared secret, whoever can check a token can also make one.
    fn try_from(text: String) -> Result<Self, Self::Error> {
        let algorithm = text.trim().to_ascii_uppercase().replace("EDDSA", "EdDSA").parse::<Algorithm>().ok();
        let public = algorithm.filter(|algorithm| !AlgorithmFamily::Hmac.algorithms().contains(algorithm));
        public.map(Self).ok_or("expected RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384 or EdDSA")
    }
}
