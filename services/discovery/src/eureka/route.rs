//! What a request asks for.

use std::collections::BTreeMap;

use http::{Method, Uri};
use percent_encoding::percent_decode_str;
use weft_proto::{Error, ErrorKind, ServiceName};

use super::{PREFIX, changes::Verdict, lists::Selection, stored::Status};

pub(super) enum Route {
    List(Selection),
    Instance { app: Option<String>, id: String },
    Register(ServiceName),
    Change { app: ServiceName, id: String, change: Change },
}

pub(super) enum Change {
    Renew { dirty_time: Option<i64> },
    Cancel,
    Status { verdict: Verdict, is_from_client: bool },
    Metadata(BTreeMap<String, String>),
}

/// Client libraries send it with a renewal and with their own status. An operator has no cause to.
const DIRTY_TIME: &str = "lastDirtyTimestamp";

impl Route {
    pub(super) fn parse(method: &Method, uri: &Uri) -> Result<Self, Error> {
        let path = uri.path().get(PREFIX.len() + 1..).unwrap_or_default().trim_matches('/');
        let (collection, rest) = first_segment(path.strip_prefix("v2/").unwrap_or(path));
        // Not every client escapes the slashes in an id.
        let (app, id) = first_segment(rest);
        let is_read = matches!(*method, Method::GET | Method::HEAD);
        let lower_app = || decode(app).map(|app| app.to_ascii_lowercase());
        let name = || decode(app)?.parse::<ServiceName>().map_err(|error| bad(format!("app: {error}")));
        Ok(match (collection, app, id) {
            ("apps", "", _) if is_read => Self::List(Selection::All),
            ("apps", "delta", "") if is_read => Self::List(Selection::Delta),
            ("apps", _, "") if is_read => Self::List(Selection::Application(lower_app()?)),
            ("apps", _, _) if is_read => Self::Instance { app: Some(lower_app()?), id: decode(id)? },
            ("instances", ..) if is_read => Self::Instance { app: None, id: decode(rest)? },
            ("vips" | "svips", ..) if is_read && !rest.is_empty() => {
                Self::List(Selection::Vip { name: decode(rest)?, is_secure: collection == "svips" })
            }
            ("apps", _, "") if method == Method::POST => Self::Register(name()?),
            ("apps", ..) if !id.is_empty() && matches!(*method, Method::PUT | Method::DELETE) => {
                let (id, change) = change(method == Method::PUT, id, uri.query().unwrap_or_default())?;
                Self::Change { app: name()?, id: decode(id)?, change }
            }
            _ => {
                return Err(ErrorKind::NoRoute.because(
                    "Eureka's API has no such request: try GET /eureka/apps or POST /eureka/apps/APP",
                ));
            }
        })
    }

    /// For metrics.
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::List(Selection::All) => "list",
            Self::List(Selection::Delta) => "delta",
            Self::List(_) | Self::Instance { .. } => "lookup",
            Self::Register(_) => "register",
            Self::Change { change: Change::Renew { .. }, .. } => "renew",
            Self::Change { change: Change::Cancel, .. } => "cancel",
            Self::Change { change: Change::Status { .. }, .. } => "status",
            Self::Change { change: Change::Metadata(_), .. } => "metadata",
        }
    }
}

/// Reads a PUT or a DELETE of `ID[/status|/metadata]`, and gives the id too.
fn change<'a>(is_put: bool, path: &'a str, query: &str) -> Result<(&'a str, Change), Error> {
    let query: BTreeMap<String, String> = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    Ok(match path.rsplit_once('/') {
        Some((id, "status")) => {
            let value = query.get("value").map_or(if is_put { "" } else { "UNKNOWN" }, String::as_str);
            let verdict = match value.parse().map_err(|cause| bad(format!("value: {cause}")))? {
                status @ (Status::Down | Status::Starting | Status::OutOfService) if is_put => {
                    Verdict::Override(status)
                }
                Status::Unknown => Verdict::Lift(None),
                status => Verdict::Lift(Some(status)),
            };
            (id, Change::Status { verdict, is_from_client: query.contains_key(DIRTY_TIME) })
        }
        Some((id, "metadata")) if is_put => (id, Change::Metadata(query)),
        _ if is_put => {
            let dirty_time = query.get(DIRTY_TIME).map(|time| time.parse()).transpose();
            let dirty_time = dirty_time.map_err(|_| bad(format!("{DIRTY_TIME}: expected a whole number")))?;
            (path, Change::Renew { dirty_time })
        }
        _ => (path, Change::Cancel),
    })
}

fn first_segment(path: &str) -> (&str, &str) {
    path.split_once('/').map_or((path, ""), |(first, rest)| (first, rest.trim_start_matches('/')))
}

fn decode(text: &str) -> Result<String, Error> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(String::from).map_err(|_| bad("the path is not UTF-8".to_owned()))
}

fn bad(cause: String) -> Error {
    ErrorKind::BadRequest.because(cause)
}
