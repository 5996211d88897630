//! `/encrypt`, `/decrypt` and `/monitor`.

use std::time::Duration;

use axum::{body::Body, response::Response};
use bytes::Bytes;
use http::{HeaderMap, StatusCode, header::CONTENT_TYPE};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use weft_keys::PREFIX;
use weft_proto::{Error, ErrorKind};
use weft_server::control::Caller;
use weft_wire::request_id;

use super::{JSON, TEXT, has, reply};
use crate::{catalog::Catalog, query::SHARED, tree::Parts};

const FORM: &str = "application/x-www-form-urlencoded";
const MAX_VALUE_BYTES: usize = 1 << 20;
const MAX_WEBHOOK_BYTES: usize = 4 << 20;
const MAX_NAMES: usize = 400;
const BODY_TIME: Duration = Duration::from_secs(30);

async fn collect(body: Body, limit: usize) -> Result<Bytes, Error> {
    let bytes =
        tokio::time::timeout(BODY_TIME, axum::body::to_bytes(body, limit)).await.ok().and_then(Result::ok);
    bytes.ok_or_else(|| {
        ErrorKind::BadRequest.because(format!("the body broke off, or has more than {} MiB", limit >> 20))
    })
}

/// Weft's error, with the two fields that Spring's scripts look at.
pub(super) fn refusal(error: &Error, headers: &HeaderMap) -> Response {
    let status = if error.kind == ErrorKind::NotFound { "NO_KEY" } else { "INVALID" };
    let id = headers.get(&request_id::HEADER).map(request_id::text);
    let (code, message) = (error.kind.code(), &error.message);
    let json =
        json!({"code": code, "message": message, "requestId": id, "status": status, "description": message});
    let mut response = reply(JSON, json.to_string());
    *response.status_mut() = StatusCode::from_u16(error.kind.http_status()).unwrap_or_default();
    response
}

pub(super) fn status(catalog: &Catalog) -> Result<Response, Error> {
    catalog.secrets.cipher().ring.active().map_err(|error| ErrorKind::NotFound.because(error.to_string()))?;
    Ok(reply(JSON, r#"{"status":"OK"}"#))
}

pub(super) async fn cipher(
    catalog: &Catalog,
    caller: &Caller,
    action: &str,
    application: Option<&str>,
    headers: &HeaderMap,
    body: Body,
) -> Result<Response, Error> {
    let not_text = |_| ErrorKind::BadRequest.because("the body is not UTF-8 text");
    let body = collect(body, MAX_VALUE_BYTES).await?;
    let mut text = str::from_utf8(&body).map_err(not_text)?.to_owned();
    if has(headers, CONTENT_TYPE, FORM) {
        // As in Spring, a form's one field without a value is the text.
        let field = text.strip_suffix('=').filter(|name| !name.contains('=')).unwrap_or(&text);
        text = percent_decode_str(&field.replace('+', " ")).decode_utf8().map_err(not_text)?.into_owned();
    }
    if text.is_empty() {
        return Err(ErrorKind::BadRequest.because("the body is empty"));
    }
    let answer = match action {
        "encrypt" => {
            catalog.secrets.encrypt(caller, application.unwrap_or(SHARED), &text)?.split_off(PREFIX.len())
        }
        _ => catalog.secrets.decrypt(caller, &text)?.plaintext,
    };
    Ok(reply(TEXT, answer))
}

/// Any webhook means "fetch now". The names in the reply are only Spring's guess at who is affected.
pub(super) async fn monitor(catalog: &Catalog, headers: &HeaderMap, body: Body) -> Result<Response, Error> {
    catalog.git.iter().for_each(|git| git.wake());
    let body = collect(body, MAX_WEBHOOK_BYTES).await.unwrap_or_default();
    let form = || form_urlencoded::parse(&body).filter(|_| has(headers, CONTENT_TYPE, FORM));
    let mut paths: Vec<_> =
        form().filter(|(key, _)| key == "path").map(|(_, path)| path.into_owned()).collect();
    if let Ok(json) = serde_json::from_slice::<Value>(&body) {
        let commits = json["commits"].as_array().into_iter().flatten();
        let lists = commits.flat_map(|commit| ["added", "removed", "modified"].map(|kind| &commit[kind]));
        let listed = lists
            .chain([&json["path"]])
            .flat_map(|list| list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice));
        paths.extend(listed.filter_map(Value::as_str).map(String::from));
    }
    // Bitbucket names no files.
    if paths.is_empty() && headers.contains_key("x-event-key") {
        paths.push(SHARED.to_owned());
    }
    let mut names = Vec::new();
    for stem in paths.iter().take(MAX_NAMES).filter(|path| path.len() < 1024).map(|path| Parts::of(path).stem)
    {
        for end in [stem.len()].into_iter().chain(stem.rmatch_indices('-').map(|(at, _)| at)) {
            let name = if &stem[..end] == SHARED { "*" } else { &stem[..end] };
            if names.len() < MAX_NAMES && !names.contains(&name) {
                names.push(name);
            }
        }
    }
    Ok(reply(JSON, Value::from(names).to_string()))
}
