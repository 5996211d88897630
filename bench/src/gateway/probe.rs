//! Single calls that show a proxy to be ready, and to do the scenario's work.

use anyhow::{Context, Result, ensure};
use http::HeaderMap;
use http::header::SET_COOKIE;

use super::backend::{INSPECT, SEEN_COOKIE, SEEN_ID};
use super::client::Client;
use super::options::Scenario;
use crate::message::Maker;
use crate::process::Process;

/// Waits until a call succeeds, and returns the headers of its reply.
pub async fn first_reply(process: &mut Process, port: u16, scenario: Scenario) -> Result<HeaderMap> {
    let client = Client::new(port, INSPECT, scenario, 1)?;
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
