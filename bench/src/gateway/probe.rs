//! Single calls that show a proxy to be ready, and to do the scenario's work.

use anyhow::{Context, Result, ensure};
use http::header::SET_COOKIE;
use http::{HeaderMap, StatusCode};
use tokio::time::timeout;

use super::backend::{SEEN_COOKIE, SEEN_ID, SEEN_TOKEN, SEEN_USER};
use super::client::Client;
use super::credentials::Credentials;
use crate::load::PATIENCE;
use crate::message::Maker;
use crate::process::Process;

/// Waits until a call succeeds, and returns the headers of its reply.
pub async fn first_reply(process: &mut Process, client: Client) -> Result<HeaderMap> {
    let call = async || client.echo(&mut client.connect().await?, Maker::new(100).make(0)).await;
    process.first_success(call).await
}

pub fn ensure_guarded(reply: &HeaderMap) -> Result<()> {
    let id = reply.get("x-request-id").filter(|id| !id.is_empty()).context("no x-request-id came back")?;
    ensure!(reply.get(SEEN_ID) == Some(id), "the backend did not get the x-request-id that came back");
    ensure!(!reply.contains_key(SEEN_COOKIE), "the cookie reached the backend");
    ensure!(!reply.contains_key(SET_COOKIE), "set-cookie reached the caller");
    Ok(())
}

/// `reply` answered the first good token, so a cache that is keyed too loosely is caught here too.
pub async fn ensure_authenticated(
    reply: &HeaderMap,
    client: impl Fn() -> Result<Client>,
    credentials: &Credentials,
) -> Result<()> {
    let user = reply.get(SEEN_USER);
    ensure!(user.is_some_and(|user| *user == credentials.first_user), "the backend got the user {user:?}");
    ensure!(!reply.contains_key(SEEN_TOKEN), "the token reached the backend");
    ensure_refused(client()?).await.context("a call without a token")?;
    for (fault, token) in &credentials.bad {
        // Twice, in case the first call left the token in a cache.
        for _ in 0..2 {
            ensure_refused(client()?.with_tokens(std::slice::from_ref(token))).await.context(*fault)?;
        }
    }
    Ok(())
}

async fn ensure_refused(client: Client) -> Result<()> {
    let (response, mut request) = client.open(&mut client.connect().await?).await?;
    request.send_data(Maker::new(100).make(0), true)?;
    let response = timeout(PATIENCE, response).await.context("no reply")??;
    // UNAUTHENTICATED, or PERMISSION_DENIED, which is what Envoy gives a wrong audience.
    let is_refused = response.status() == StatusCode::UNAUTHORIZED
        || response.headers().get("grpc-status").is_some_and(|status| status == "16" || status == "7");
    ensure!(is_refused, "not refused for its token: {:?}", response.headers());
    Ok(())
}
