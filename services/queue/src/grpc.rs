//! The queue's gRPC face: who may use which topic, and the limits of a request.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::BoxStream};
use tokio::time;
use tonic::{Request, Response, Status, Streaming, codegen::http::HeaderMap};
use weft_proto::{
    Error, ErrorKind,
    admin::TokenKind,
    queue::{delay_queue_service_server::DelayQueueService, *},
};
use weft_server::control::{Access, Caller};
use weft_wire::trace::{self, TraceParent};

use crate::{
    consume, dispatch,
    engine::{Choice, Claim, Engine, Failed},
    job,
    name::{Receipt, TopicName, bad, job_id},
    storage::{MAX_BATCH, Position, When},
};

const MAX_WAIT: Duration = Duration::from_secs(600);
const FIRST_MESSAGE: Duration = Duration::from_secs(60);
const METHODS: [&str; 15] = [
    "Push",
    "Pop",
    "Consume",
    "Finish",
    "Fail",
    "Extend",
    "Get",
    "Cancel",
    "Reschedule",
    "ListDead",
    "RequeueDead",
    "PurgeDead",
    "Stats",
    "Pause",
    "Resume",
];

/// A service is judged by the topic too.
pub(crate) fn rules() -> [(&'static str, Access); 15] {
    METHODS.map(|method| (method, Access::AdminOr(&[TokenKind::Service])))
}

pub(crate) struct Face(pub(crate) Arc<Engine>);

type Reply<T> = Result<Response<T>, Status>;

/// Checks the topics that one caller names. A batch mostly names the same one again.
struct TopicGuard {
    caller: Caller,
    last: Option<TopicName>,
}

fn open<T>(request: Request<T>) -> Result<(TopicGuard, T), Error> {
    Ok((TopicGuard { caller: Caller::of(&request)?.clone(), last: None }, request.into_inner()))
}

/// The `traceparent` and `tracestate` of a call.
fn trace_of(headers: &HeaderMap) -> Option<(String, String)> {
    let state = Some(trace::state_of(headers)).filter(|state| state.len() <= job::MAX_TRACESTATE_BYTES);
    Some((TraceParent::of(headers)?.header().to_str().ok()?.to_owned(), state.unwrap_or_default().to_owned()))
}

fn check_length(field: &str, length: usize) -> Result<(), Error> {
    if (1..=MAX_BATCH).contains(&length) {
        Ok(())
    } else {
        Err(bad(format!("{field}: from 1 to 1,000, not {length}")))
    }
}

fn stale(receipts: Vec<String>, applied: Vec<bool>) -> Vec<String> {
    receipts.into_iter().zip(applied).filter(|(_, applied)| !applied).map(|(receipt, _)| receipt).collect()
}

fn choice(ids: Vec<String>, all: bool) -> Result<Choice, Error> {
    match (ids.is_empty(), all) {
        (true, true) => Ok(Choice::All),
        (false, false) => {
            check_length("ids", ids.len())?;
            ids.into_iter().map(job_id).collect::<Result<_, _>>().map(Choice::Ids)
        }
        _ => Err(bad("give either `ids` or `all`")),
    }
}

/// A page token is `TIME:ID`.
fn position(token: &str) -> Result<Option<Position>, Error> {
    weft_proto::parse_page_token(token, |token| {
        let (time, id) = token.split_once(':')?;
        Some((time.parse().ok()?, id.into()))
    })
}

impl TopicGuard {
    fn check(&mut self, text: &str) -> Result<TopicName, Error> {
        if let Some(last) = self.last.as_ref().filter(|last| ***last == *text) {
            return Ok(last.clone());
        }
        let name: TopicName = text.parse()?;
        if !self.caller.may_use_topic(&name) {
            let rule = "a service uses the topics SERVICE.* and those that its token is granted";
            return Err(ErrorKind::Forbidden
                .because(format!("the token {} may not use {name}: {rule}", self.caller.name())));
        }
        Ok(self.last.insert(name).clone())
    }

    fn claims(&mut self, receipts: &[String]) -> Result<Vec<Claim>, Error> {
        if !receipts.is_empty() {
            check_length("receipts", receipts.len())?;
        }
        let claim = |(index, text): (usize, &String)| {
            let Receipt { topic, token, id } =
                Receipt::parse(text).map_err(|error| bad(format!("receipts[{index}]: {error}")))?;
            Ok(Claim { topic: self.check(topic)?, token, id: id.to_owned().into() })
        };
        receipts.iter().enumerate().map(claim).collect()
    }
}

#[tonic::async_trait]
impl DelayQueueService for Face {
    type ConsumeStream = BoxStream<'static, Result<ConsumeResponse, Status>>;

    async fn push(&self, request: Request<PushRequest>) -> Reply<PushResponse> {
        let trace = trace_of(request.metadata().as_ref());
        let (mut guard, PushRequest { mut jobs }) = open(request)?;
        check_length("jobs", jobs.len())?;
        if let Some(trace) = trace {
            let unplaced = jobs.iter_mut().filter(|job| job.traceparent.is_empty());
            unplaced.for_each(|job| (job.traceparent, job.tracestate) = trace.clone());
        }
        let check = |(index, job): (usize, NewJob)| match guard.check(&job.topic) {
            Ok(topic) => Ok((topic, job)),
            Err(error) if error.kind == ErrorKind::BadRequest => Err(bad(format!("jobs[{index}].{error}"))),
            Err(error) => Err(error),
        };
        let jobs = jobs.into_iter().enumerate().map(check).collect::<Result<_, _>>()?;
        Ok(Response::new(PushResponse { jobs: self.0.push(jobs).await? }))
    }

    async fn pop(&self, request: Request<PopRequest>) -> Reply<PopResponse> {
        let (mut guard, PopRequest { topic, count, wait }) = open(request)?;
        let count = usize::try_from(count).map_err(|_| bad("count: it is negative"))?.max(1);
        check_length("count", count)?;
        let wait = Duration::from_micros(job::span("wait", wait.unwrap_or_default())?.unsigned_abs());
        if wait > MAX_WAIT {
            return Err(bad("wait: at most 10 minutes").into());
        }
        let jobs = self.0.take(&guard.check(&topic)?, count, Some(wait))?.jobs().await?;
        Ok(Response::new(PopResponse { jobs }))
    }

    async fn consume(&self, request: Request<Streaming<ConsumeRequest>>) -> Reply<Self::ConsumeStream> {
        let (mut guard, mut requests) = open(request)?;
        let first = time::timeout(FIRST_MESSAGE, requests.message());
        let first =
            self.0.dispatchers.stopping.run_until_cancelled(first).await.ok_or_else(dispatch::stopping)?;
        let first = first.unwrap_or(Ok(None))?.ok_or_else(|| bad("the first message must name the topic"))?;
        Ok(Response::new(
            consume::stream(self.0.clone(), guard.check(&first.topic)?, &first, requests)?.boxed(),
        ))
    }

    async fn finish(&self, request: Request<FinishRequest>) -> Reply<FinishResponse> {
        let (mut guard, FinishRequest { receipts }) = open(request)?;
        let applied = self.0.finish(guard.claims(&receipts)?).await?;
        Ok(Response::new(FinishResponse { stale_receipts: stale(receipts, applied) }))
    }

    async fn fail(&self, request: Request<FailRequest>) -> Reply<FailResponse> {
        let (mut guard, FailRequest { receipts, reason, delay, give_up }) = open(request)?;
        let failed = Failed { reason, delay: delay.map(job::delay).transpose()?, give_up };
        let applied = self.0.fail(guard.claims(&receipts)?, failed).await?;
        Ok(Response::new(FailResponse { stale_receipts: stale(receipts, applied) }))
    }

    async fn extend(&self, request: Request<ExtendRequest>) -> Reply<ExtendResponse> {
        let (mut guard, ExtendRequest { receipts, ttr }) = open(request)?;
        let applied = self.0.extend(guard.claims(&receipts)?, job::ttr(ttr)?).await?;
        Ok(Response::new(ExtendResponse { stale_receipts: stale(receipts, applied) }))
    }

    async fn get(&self, request: Request<GetRequest>) -> Reply<GetResponse> {
        let (mut guard, GetRequest { topic, id }) = open(request)?;
        Ok(Response::new(GetResponse { job: Some(self.0.get(&guard.check(&topic)?, job_id(id)?).await?) }))
    }

    async fn cancel(&self, request: Request<CancelRequest>) -> Reply<CancelResponse> {
        let (mut guard, CancelRequest { topic, id, force }) = open(request)?;
        self.0.cancel(&guard.check(&topic)?, job_id(id)?, force).await?;
        Ok(Response::new(CancelResponse {}))
    }

    async fn reschedule(&self, request: Request<RescheduleRequest>) -> Reply<RescheduleResponse> {
        let (mut guard, RescheduleRequest { topic, id, when }) = open(request)?;
        let when = match when {
            None => When::In(0),
            Some(reschedule_request::When::Delay(delay)) => When::In(job::delay(delay)?),
            Some(reschedule_request::When::DueTime(time)) => job::due_time(time)?,
        };
        let due = self.0.reschedule(&guard.check(&topic)?, job_id(id)?, when).await?;
        Ok(Response::new(RescheduleResponse { due_time: Some(job::timestamp(due)) }))
    }

    async fn list_dead(&self, request: Request<ListDeadRequest>) -> Reply<ListDeadResponse> {
        let (mut guard, ListDeadRequest { topic, page_size, page_token }) = open(request)?;
        let (jobs, last) = self
            .0
            .list_dead(&guard.check(&topic)?, position(&page_token)?, weft_proto::page_size(page_size))
            .await?;
        let next_page_token =
            last.map(|(time, id)| format!("{time}:{}", String::from_utf8_lossy(&id))).unwrap_or_default();
        Ok(Response::new(ListDeadResponse { jobs, next_page_token }))
    }

    async fn requeue_dead(&self, request: Request<RequeueDeadRequest>) -> Reply<RequeueDeadResponse> {
        let (mut guard, RequeueDeadRequest { topic, ids, all }) = open(request)?;
        let (count, more) = self.0.requeue_dead(&guard.check(&topic)?, choice(ids, all)?).await?;
        tracing::info!(topic, count, by = guard.caller.name(), "requeued dead jobs");
        Ok(Response::new(RequeueDeadResponse { count: count as u32, more }))
    }

    async fn purge_dead(&self, request: Request<PurgeDeadRequest>) -> Reply<PurgeDeadResponse> {
        let (mut guard, PurgeDeadRequest { topic, ids, all }) = open(request)?;
        let (count, more) = self.0.purge_dead(&guard.check(&topic)?, choice(ids, all)?).await?;
        tracing::info!(topic, count, by = guard.caller.name(), "purged dead jobs");
        Ok(Response::new(PurgeDeadResponse { count: count as u32, more }))
    }

    async fn stats(&self, request: Request<StatsRequest>) -> Reply<StatsResponse> {
        let (mut guard, StatsRequest { topic, page_size, page_token, search }) = open(request)?;
        let search = weft_proto::Search::new(&search);
        let mut names =
            if topic.is_empty() { self.0.topic_names().await? } else { vec![guard.check(&topic)?] };
        names.retain(|name| {
            **name > *page_token && guard.caller.may_use_topic(name) && search.finds([&**name])
        });
        let (size, mut topics) = (weft_proto::page_size(page_size), Vec::new());
        for name in names.iter().take(size) {
            topics.push(self.0.stats(name).await?);
        }
        let next_page_token = names.get(size).map(|_| names[size - 1].to_string()).unwrap_or_default();
        Ok(Response::new(StatsResponse { topics, next_page_token }))
    }

    async fn pause(&self, request: Request<PauseRequest>) -> Reply<PauseResponse> {
        let (mut guard, PauseRequest { topic }) = open(request)?;
        self.0.set_paused(&guard.check(&topic)?, true).await?;
        tracing::info!(topic, by = guard.caller.name(), "paused a topic");
        Ok(Response::new(PauseResponse {}))
    }

    async fn resume(&self, request: Request<ResumeRequest>) -> Reply<ResumeResponse> {
        let (mut guard, ResumeRequest { topic }) = open(request)?;
        self.0.set_paused(&guard.check(&topic)?, false).await?;
        tracing::info!(topic, by = guard.caller.name(), "resumed a topic");
        Ok(Response::new(ResumeResponse {}))
    }
}
