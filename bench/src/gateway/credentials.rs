//! The tokens that a scenario's calls carry, made once for all its trials.

use anyhow::{Context, Result};
use http::HeaderValue;
use serde_json::json;
use tempfile::TempDir;

use super::jwt::{self, Issuer};
use super::options::{Options, Scenario};
use crate::cores::Cores;
use crate::users::{api, server::Launcher};
use crate::{process, program};

const JWTS: usize = 1_000;
const LOGINS: usize = 100;
const USERS: usize = 5;

pub struct Credentials {
    /// What the proxies verify them by: the public key, or Weft's data.
    pub dir: TempDir,
    pub tokens: Vec<HeaderValue>,
    /// Whose the first token is.
    pub first_user: String,
    /// Tokens that must be refused, each with its fault.
    pub bad: Vec<(&'static str, HeaderValue)>,
}

impl Credentials {
    pub async fn prepare(options: &Options, cores: &Cores) -> Result<Option<Self>> {
        match options.scenario {
            Scenario::Bare | Scenario::Guarded => Ok(None),
            Scenario::Jwt => Self::jwts().map(Some),
            Scenario::User => Self::logins(options, cores).await.map(Some),
        }
    }

    fn jwts() -> Result<Self> {
        let dir = process::scratch()?;
        let issuer = Issuer::create(dir.path())?;
        let claims: Vec<_> = (0..JWTS).map(jwt::claims).collect::<Result<_>>()?;
        let tokens: Vec<_> = claims.iter().map(|claims| issuer.sign(claims)).collect::<Result<_>>()?;
        let changed = |claim: &str, value| {
            let mut claims = claims[0].clone();
            claims[claim] = value;
            bearer(&issuer.sign(&claims)?)
        };
        let bad = vec![
            ("a bad signature", bearer(&spoil(&tokens[0]))?),
            ("an expired token", changed("exp", json!(jwt::now()? - 600))?),
            ("another issuer", changed("iss", json!("https://other.example.com"))?),
            ("another audience", changed("aud", json!("other"))?),
        ];
        let first_user = claims[0]["sub"].as_str().context("no subject")?.into();
        let tokens = tokens.iter().map(|token| bearer(token)).collect::<Result<_>>()?;
        Ok(Self { dir, tokens, first_user, bad })
    }

    async fn logins(options: &Options, cores: &Cores) -> Result<Self> {
        let dir = process::scratch()?;
        let launcher = Launcher { weft: program::weft(options.weft.as_deref())?, cores };
        let tokens = launcher.with(dir.path(), None, async |server| {
            let mut client = api::Client::connect(server.gateway).await?;
            let mut tokens = Vec::new();
            for login in 0..LOGINS {
                if login < USERS {
                    client.register(login).await?;
                }
                tokens.push(client.login(login % USERS).await?);
            }
            Ok(tokens)
        });
        let tokens = tokens.await?;
        let bad = vec![("an unknown token", bearer(&spoil(&tokens[0]))?)];
        let tokens = tokens.iter().map(|token| bearer(token)).collect::<Result<_>>()?;
        Ok(Self { dir, tokens, first_user: api::username(0), bad })
    }
}

fn bearer(token: &str) -> Result<HeaderValue> {
    Ok(format!("Bearer {token}").parse()?)
}

/// Changes a character near the end. The very last may hold only padding.
fn spoil(token: &str) -> String {
    let (start, end) = token.split_at(token.len() - 8);
    format!("{start}{}{}", if end.starts_with('a') { 'b' } else { 'a' }, &end[1..])
}
