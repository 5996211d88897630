//! Follows one call to its end.

use std::{
    net::IpAddr,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::SystemTime,
};

use http::{Method, Response, StatusCode, uri::PathAndQuery};
use parking_lot::Mutex;
use tokio::time::Instant;
use tonic::Code;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use weft_client::call::{Backend, Call, Ending, Reply};
use weft_proto::{Error, ErrorKind, admin::Failure, clip};
use weft_server::telemetry::{Ids, traces};
use weft_wire::{grpc::CODE_NAMES, request_id, trace};

use super::{AccessLog, RouteStats, stats::Lane};
use crate::fallback::FellBack;

/// A call that has not ended. It counts as cancelled if it is dropped.
pub(crate) struct Observation {
    pub(super) lane: Arc<Lane>,
    pub(super) ids: Ids,
    pub(super) origin: IpAddr,
    pub(super) method: Method,
    /// As the caller sent them.
    target: Option<PathAndQuery>,
    pub(super) started: Instant,
    span: Option<Box<Span>>,
    access_log: Option<AccessLog>,
    // The rest is known once the reply begins.
    pub(super) user: Option<Box<str>>,
    pub(super) status: Option<StatusCode>,
    pub(super) attempts: u32,
    failed_service: Option<Arc<str>>,
    backend: Option<Backend>,
    overdue: Option<Instant>,
    refusal: Option<Box<Error>>,
    ending: Option<Ending>,
}

/// A call whose reply has not begun.
pub(crate) struct Observed {
    pub(crate) call: Box<Call>,
    observation: Option<Box<Observation>>,
}

/// Keeps a call's observation open until its reply is translated, which can fail after the backend has succeeded.
#[derive(Clone)]
pub(crate) struct Translation(Arc<Mutex<Box<Observation>>>);

impl Observation {
    /// The method and the target are those from before routing.
    pub(crate) fn begin(
        mut call: Box<Call>,
        (method, target): (Method, Option<PathAndQuery>),
        origin: IpAddr,
        (stats, lane): (&RouteStats, usize),
        access_log: Option<AccessLog>,
    ) -> (Observed, Ids) {
        let Call { head, trace, is_grpc, .. } = &mut *call;
        let name = || {
            if *is_grpc {
                clip(head.uri.path().trim_start_matches('/'))
            } else {
                clip(&format!("{method} {}", stats.name))
            }
        };
        call.span = traces::begin(trace, &mut head.headers, name).map(Box::new);
        let ids = Ids { request: call.id.clone(), trace: call.trace.map(|parent| parent.trace_id()) };
        let observation = Self {
            lane: stats.lane(lane),
            ids: ids.clone(),
            origin,
            method,
            target,
            started: call.started,
            span: None,
            access_log,
            user: None,
            status: None,
            attempts: 0,
            failed_service: None,
            backend: None,
            overdue: None,
            refusal: None,
            ending: None,
        };
        (Observed { call, observation: Some(Box::new(observation)) }, ids)
    }

    /// Without the query, which can hold secrets.
    pub(super) fn path(&self) -> &str {
        self.target.as_ref().map_or("", PathAndQuery::path)
    }

    pub(super) fn service(&self) -> Option<&str> {
        self.backend.as_ref().and_then(Backend::service).or(self.failed_service.as_ref()).map(|name| &**name)
    }

    pub(super) fn address(&self) -> Option<String> {
        self.backend.as_ref().map(|backend| backend.address().to_string())
    }

    fn cause(&self, ending: Ending) -> String {
        match (&self.refusal, ending.error, self.status) {
            // Its message can quote the body or the query, and so a password.
            (Some(refusal), ..) if refusal.kind == ErrorKind::BadRequest => {
                "the request is not valid; only its caller is told why".to_owned()
            }
            (Some(refusal), ..) => clip(&refusal.message),
            (_, Some(kind), _) => format!("the reply broke off: {}", kind.meaning().to_lowercase()),
            _ if ending.code == Code::DeadlineExceeded => "the call's deadline passed".to_owned(),
            (.., Some(status)) => format!("the service answered {status}"),
            _ => format!("the service answered {}", CODE_NAMES[ending.code as usize]),
        }
    }

    #[cold]
    fn note_failure(&self, ending: Ending) {
        let code = ending.error.map_or(CODE_NAMES[ending.code as usize], ErrorKind::code);
        self.lane.note_failure(code, || Failure {
            time: Some(SystemTime::now().into()),
            cause: self.cause(ending),
            path: clip(self.path()),
            service: self.service().unwrap_or_default().to_owned(),
            address: self.address().unwrap_or_default(),
            request_id: request_id::text(&self.ids.request).to_owned(),
            trace_id: self.ids.trace.map(|trace| trace.to_string()).unwrap_or_default(),
            ..Failure::default()
        });
    }

    #[cold]
    fn conclude(&self, span: &Span, ending: Ending, has_failed: bool) {
        let texts = [
            ("weft.route", Some(self.lane.route.to_string())),
            ("weft.request_id", Some(request_id::text(&self.ids.request).to_owned())),
            ("weft.error", ending.error.map(|kind| kind.code().to_owned())),
            ("client.address", Some(self.origin.to_string())),
            ("url.path", Some(clip(self.path()))),
        ];
        texts
            .into_iter()
            .filter_map(|(key, text)| Some((key, text?)))
            .for_each(|(key, text)| span.set_attribute(key, text));
        if let Some(status) = self.status {
            span.set_attribute("http.response.status_code", i64::from(status.as_u16()));
        }
        trace::conclude(span, ending.code, has_failed.then(|| self.cause(ending)).as_deref());
    }
}

impl Observed {
    /// Hands the observation on to the reply's body.
    pub(crate) fn reply(&mut self, response: &mut Response<Reply>, user: Option<&str>) {
        if let Some(observation) = self.release_with(response, user) {
            response.body_mut().observe(observation);
        }
    }

    /// The same, for a reply that is yet to be translated.
    pub(crate) fn reply_to_translate(
        &mut self,
        response: &mut Response<Reply>,
        user: Option<&str>,
    ) -> Option<Translation> {
        let shared = Arc::new(Mutex::new(self.release_with(response, user)?));
        let translation = Translation(shared.clone());
        response.body_mut().on_end(move |ending| _ = shared.lock().ending.get_or_insert(ending));
        Some(translation)
    }

    fn release_with(&mut self, response: &Response<Reply>, user: Option<&str>) -> Option<Box<Observation>> {
        let mut observation = self.release()?;
        observation.status = (!self.call.is_grpc).then_some(response.status());
        observation.user = user.filter(|_| observation.access_log.is_some()).map(Into::into);
        if let Some(error) = response.extensions().get::<Error>() {
            observation.refusal = Some(Box::new(error.clone()));
        } else if response.extensions().get::<FellBack>().is_some() {
            observation.lane.fallbacks.fetch_add(1, Relaxed);
        }
        Some(observation)
    }

    fn release(&mut self) -> Option<Box<Observation>> {
        let (mut observation, call) = (self.observation.take()?, &mut self.call);
        (observation.span, observation.backend) = (call.span.take(), call.backend.take());
        (observation.attempts, observation.overdue) = (call.attempts, call.overdue());
        observation.failed_service = call.failed_service.take();
        Some(observation)
    }
}

impl Translation {
    /// The caller gets this error in place of the backend's reply.
    pub(crate) fn fail(&self, error: Box<Error>) {
        let mut observation = self.0.lock();
        observation.ending = Some(Ending::now(error.grpc_code));
        observation.refusal = Some(error);
    }
}

impl Drop for Observed {
    fn drop(&mut self) {
        self.release();
    }
}

impl weft_client::call::Observer for Observation {
    fn end(mut self: Box<Self>, ending: Ending) {
        self.ending = Some(ending);
    }
}

impl Drop for Observation {
    fn drop(&mut self) {
        let mut ending =
            self.ending.unwrap_or_else(|| Ending::now(Code::Cancelled)).timed_out_if(self.overdue);
        let refusal = self.refusal.as_ref().map(|refusal| refusal.kind);
        ending.error = refusal.or(ending.error);
        if let Some(kind) = ending.error {
            self.lane.by_error[kind as usize].fetch_add(1, Relaxed);
        }
        let has_failed = ending.has_failed() || ending.error.is_some_and(|kind| !kind.is_callers_fault());
        self.lane.tally.count(ending.code, ending.at - self.started, has_failed);
        if has_failed || refusal.is_some_and(|kind| kind != ErrorKind::Cancelled) {
            self.note_failure(ending);
        }
        if let Some(span) = &self.span {
            self.conclude(span, ending, has_failed);
        }
        if let Some(access_log) = &self.access_log {
            access_log.write(self, ending);
        }
    }
}
