//! Whether a call that is not gRPC stands for a gRPC method, and which route it takes.

use std::sync::Arc;

use http::Method;
use weft_proto::{Error, ErrorKind};

use super::{
    Dialect,
    grpc_web::GrpcWeb,
    json::{JsonCall, Match},
};
use crate::{
    routing::{Probe, Route, Table},
    user_relay,
};

type Resolved<'a> = (Result<&'a Arc<Route>, Error>, Option<Dialect>);

/// The written route that has the call's own path, or the error of one that nearly does.
type Entry<'a> = Option<Result<&'a Arc<Route>, Error>>;

pub(super) fn resolve<'a>(table: &'a Table, probe: Probe<'_>) -> Resolved<'a> {
    // No catch-all route is sent a password.
    let is_for_users = table.to_users.is_some() && probe.path.starts_with(user_relay::HTTP_PREFIX);
    let entry = if is_for_users { table.to_users.as_ref().map(Ok) } else { table.find_written(probe) };
    if let Some(Ok(route)) = entry
        && route.leads_to_http()
    {
        return (Ok(route), None);
    }
    if let Some(web) = GrpcWeb::of(probe.headers).filter(|_| probe.method == Method::POST) {
        return (table.find(probe.as_grpc(probe.path)), Some(Dialect::GrpcWeb(web)));
    }
    if let Ok(route) = table.find(probe.as_grpc(probe.path))
        && let Some(json) = JsonCall::new(route, probe.path, probe.query())
    {
        let only_post = || ErrorKind::BadRequest.because("a method's own path takes only POST");
        return (
            (probe.method == Method::POST).then_some(route).ok_or_else(only_post),
            Some(Dialect::Json(json)),
        );
    }
    by_http_rule(table, probe, &entry).unwrap_or_else(|| match entry {
        Some(_) if is_for_users => {
            (Err(ErrorKind::NoRoute.because("the user service has no such path")), None)
        }
        Some(found) => (found, None),
        None => (table.find(probe), None),
    })
}

/// For a path from a `google.api.http` option. The route is the written one that has the method's own
/// path, or else the written one that has this path, or else the learned one.
fn by_http_rule<'a>(table: &'a Table, probe: Probe<'_>, entry: &Entry<'a>) -> Option<Resolved<'a>> {
    let door = entry.as_ref().and_then(|entry| entry.as_ref().ok().copied());
    let (prefix, rest) = door.map_or(("", probe.path), |door| door.filters.split_prefix(probe.path));
    let mut learned: Option<(&Arc<Route>, JsonCall)> = None;
    for found in table.http_paths().matches(probe.method, rest) {
        let path = format!("{prefix}{}", found.binding.method);
        // Only the route's own backends say which paths lead to its methods.
        let through =
            |route: &Route, found: &Match<'_>| JsonCall::new(route, &path, probe.query())?.bound_by(found);
        if door.is_some_and(|door| through(door, &found).is_none()) {
            continue;
        }
        match table.find_written(probe.as_grpc(&path)).or(door.map(Ok)) {
            Some(Ok(route)) if let Some(json) = through(route, &found) => {
                return Some((Ok(route), Some(Dialect::Json(json))));
            }
            None if entry.is_none()
                && let Ok(route) = table.find_learned(&path)
                && let Some(json) = through(route, &found) =>
            {
                // Or a newcomer could take another service's calls with a closer match.
                let (first, _) = learned.get_or_insert((route, json));
                let [one, other] = [&first.summary.destination, &route.summary.destination];
                if one != other {
                    let cause = format!("both {one} and {other} declare this path: write a route for it");
                    return Some((Err(ErrorKind::NoRoute.because(cause)), None));
                }
            }
            _ => {}
        }
    }
    learned.map(|(route, json)| (Ok(route), Some(Dialect::Json(json))))
}
