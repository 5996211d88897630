//! Jobs in Redis. A bucket's keys share a slot, and each change to them is one script.

mod address;
mod durability;
#[cfg(test)]
mod fuzz;
mod link;

use std::{sync::LazyLock, time::Duration};

use ::redis::{Cmd, FromRedisValue, RedisError, Value};
use bytes::{Buf, BufMut};
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::time;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::address::RedisAddress;
use self::{address::Topology, durability::Verdict, link::Link};
use super::*;

const TOPICS: &str = "weft:v1:queue:topics";
const CHANNEL: &str = "weft:v1:queue:due";
const KEYS: [&str; 6] = ["records", "bodies", "paused", "waiting", "reserved", "dead"];
const CLUSTER_BUCKETS: u32 = 8;
const REPLICA_TIME_MS: u32 = 2000;
/// Settings can change, and a failover brings another server's.
const CHECK: Duration = Duration::from_secs(1);

struct Script {
    code: &'static str,
    hash: LazyLock<String>,
    writes: bool,
}

macro_rules! scripts {
    ($($name:ident $writes:literal $($file:literal)+,)*) => {$(
        static $name: Script = {
            const CODE: &str = concat!($(include_str!($file)),+);
            Script { code: CODE, hash: LazyLock::new(|| ::redis::Script::new(CODE).get_hash().into()), writes: $writes }
        };
    )*};
}

scripts! {
    TOPIC true "topic.lua",
    PAUSE true "prelude.lua" "pause.lua",
    INSERT true "prelude.lua" "insert.lua",
    PUT true "prelude.lua" "put.lua",
    RESERVE true "prelude.lua" "reserve.lua",
    EDIT true "prelude.lua" "edit.lua",
    GET false "prelude.lua" "get.lua",
    SCAN false "prelude.lua" "scan.lua",
    LIST false "prelude.lua" "list.lua",
    COUNT false "prelude.lua" "count.lua",
}

pub(crate) struct Redis {
    shared: Arc<Shared>,
    /// For new topics.
    buckets: u32,
    _checker: AbortOnDropHandle<()>,
}

struct Shared {
    link: Link,
    is_strict: bool,
    verdict: Mutex<Verdict>,
}

impl From<RedisError> for Failure {
    fn from(error: RedisError) -> Self {
        match error.to_string() {
            cause if cause.contains("OOM") => Self::Full("the queue's Redis is full"),
            cause => Self::Other(cause),
        }
    }
}

fn keys(bucket: &Bucket) -> [String; 6] {
    KEYS.map(|name| format!("weft:v1:queue:{{{}/{}}}:{name}", bucket.topic, bucket.number))
}

/// Reads the record that `prelude.lua` describes.
fn stored(id: Vec<u8>, mut record: &[u8], body: Vec<u8>) -> Outcome<Stored> {
    let read = || {
        let state = State::from_number(record.try_get_u8().ok()?.into());
        let (at, token) = (record.try_get_f64().ok()? as i64, record.try_get_f64().ok()? as i64);
        let (attempt, ttr) = (record.try_get_i32().ok()?, record.try_get_f64().ok()? as i64);
        let (_body_bytes, reason_bytes) = (record.try_get_u32().ok()?, record.try_get_u16().ok()?);
        let (reason, header) = record.split_at_checked(reason_bytes.into())?;
        Some(Stored {
            id,
            state,
            at,
            token,
            attempt,
            ttr,
            reason: String::from_utf8_lossy(reason).into(),
            header: header.into(),
            body,
        })
    };
    read().ok_or_else(|| Failure::other("a job's record in Redis is damaged"))
}

fn record(job: &Stored) -> Vec<u8> {
    let mut record = vec![job.state as u8];
    record.put_f64(job.at as f64);
    record.put_f64(job.token as f64);
    record.put_i32(job.attempt);
    record.put_f64(job.ttr as f64);
    record.put_u32(job.body.len() as u32);
    put_reason(&mut record, &job.reason);
    record.put_slice(&job.header);
    record
}

fn put_reason(bytes: &mut Vec<u8>, reason: &str) {
    bytes.put_u16(reason.len() as u16);
    bytes.put_slice(reason.as_bytes());
}

impl Shared {
    async fn check(&self) -> Outcome<()> {
        self.link.follow_sentinels().await;
        if !self.is_strict {
            return Ok(());
        }
        let verdict = durability::judge(&self.link).await?;
        *self.verdict.lock() = verdict.clone();
        verdict.map(drop).map_err(Failure::Unsafe)
    }
}

impl Redis {
    pub(crate) async fn open(
        address: &RedisAddress,
        tls: weft_tls::Connector,
        buckets: Option<u32>,
        is_strict: bool,
    ) -> Outcome<Self> {
        let topology = address.topology().ok_or_else(|| Failure::other("the URL is not valid"))?;
        let is_cluster = matches!(topology, Topology::Cluster(_));
        let buckets = buckets.unwrap_or(if is_cluster { CLUSTER_BUCKETS } else { 1 });
        let shared =
            Arc::new(Shared { link: Link::new(topology, tls), is_strict, verdict: Mutex::new(Ok(0)) });
        // Every node of a Cluster refuses keys of two slots, and so shows if it is taken for a single server.
        let probe: &[_] = if is_cluster { &[TOPICS] } else { &[TOPICS, CHANNEL] };
        match shared.link.send(TOPICS, ::redis::pipe().exists(probe).clone()).await {
            Err(error) if error.code() == Some("CROSSSLOT") => {
                return Err(Failure::other("this Redis is a node of a Cluster: write redis+cluster://"));
            }
            reply => reply?,
        };
        shared.check().await?;
        let checked = shared.clone();
        let checker = tokio::spawn(async move {
            loop {
                time::sleep(CHECK).await;
                checked.check().await.unwrap_or_else(|failure| crate::trouble::log(&failure.to_string()));
            }
        });
        Ok(Self { shared, buckets, _checker: AbortOnDropHandle::new(checker) })
    }

    /// Before it takes a job.
    async fn check_is_safe(&self) -> Outcome<()> {
        if !self.shared.link.is_connected() {
            self.shared.check().await?;
        }
        self.shared.verdict.lock().clone().map(drop).map_err(Failure::Unsafe)
    }

    async fn run<T: FromRedisValue>(
        &self,
        script: &Script,
        keys: &[String],
        arguments: impl Fn(&mut Cmd),
    ) -> Outcome<T> {
        let replicas =
            self.shared.verdict.lock().as_ref().ok().copied().filter(|_| script.writes).unwrap_or(0);
        let send = |verb, script: &str| {
            let mut pipeline = ::redis::pipe();
            let mut command = ::redis::cmd(verb);
            arguments(command.arg(script).arg(keys.len()).arg(keys));
            pipeline.add_command(command);
            if replicas > 0 {
                pipeline.cmd("WAIT").arg(replicas).arg(REPLICA_TIME_MS);
            }
            self.shared.link.send(&keys[0], pipeline)
        };
        let replies = match send("EVALSHA", &script.hash).await {
            Err(error) if error.code() == Some("NOSCRIPT") => send("EVAL", script.code).await,
            replies => replies,
        };
        let mut replies = replies?.into_iter();
        let reply = replies.next().unwrap_or_default();
        if matches!(replies.next(), Some(Value::Int(count)) if count < replicas.into()) {
            return Err(Failure::other("too few of Redis's replicas have acknowledged a write"));
        }
        T::from_redis_value(reply).map_err(Failure::other)
    }
}

#[tonic::async_trait]
impl Storage for Redis {
    async fn topic(&self, name: &TopicName, create: bool) -> Outcome<Option<u32>> {
        let buckets = if create { self.buckets } else { 0 };
        self.run(&TOPIC, &[TOPICS.to_owned()], |command| {
            _ = command.arg(&**name).arg(buckets).arg(MAX_TOPICS)
        })
        .await
    }

    async fn topics(&self) -> Outcome<Vec<String>> {
        let reply = self.shared.link.send(TOPICS, ::redis::pipe().hkeys(TOPICS).clone()).await?.pop();
        Vec::from_redis_value(reply.unwrap_or_default()).map_err(Failure::other)
    }

    async fn set_paused(&self, bucket: &Bucket, is_paused: bool) -> Outcome<()> {
        self.run(&PAUSE, &keys(bucket), |command| _ = command.arg(is_paused)).await
    }

    async fn insert(
        &self,
        bucket: &Bucket,
        jobs: Vec<Insertion>,
        replace: bool,
    ) -> Outcome<Vec<Option<Inserted>>> {
        self.check_is_safe().await?;
        let arguments = |command: &mut Cmd| {
            command.arg(replace);
            let mut rest = Vec::new();
            for job in &jobs {
                let [time, nows, _] = job.due.terms();
                rest.clear();
                rest.put_f64(time as f64);
                rest.put_u8(nows as u8);
                rest.put_f64(job.ttr as f64);
                put_reason(&mut rest, "");
                rest.put_slice(&job.header);
                command.arg(&*job.id).arg(&*job.body).arg(&*rest);
            }
        };
        let reply: Vec<i64> = self.run(&INSERT, &keys(bucket), arguments).await?;
        let (now, were_there) =
            reply.split_first().ok_or_else(|| Failure::other("Redis gave an empty reply"))?;
        let each = jobs.iter().zip(were_there).map(|(job, &was_there)| {
            (replace || was_there == 0)
                .then_some(Inserted { due: job.due.seen_from(*now), has_replaced: was_there != 0 })
        });
        Ok(each.collect())
    }

    async fn reserve(&self, bucket: &Bucket, demand: Demand) -> Outcome<Reservation> {
        type Texts = Vec<Vec<u8>>;
        let arguments = |command: &mut Cmd| _ = command.arg(demand.jobs).arg(demand.bytes).arg(demand.token);
        let (now, next_due, next_lapse, ids, records, bodies): (_, _, _, Texts, Texts, Texts) =
            self.run(&RESERVE, &keys(bucket), arguments).await?;
        let jobs =
            ids.into_iter().zip(records).zip(bodies).map(|((id, record), body)| stored(id, &record, body));
        Ok(Reservation { jobs: jobs.collect::<Outcome<_>>()?, now, next_due, next_lapse })
    }

    async fn edit(&self, bucket: &Bucket, edits: Vec<Edit>) -> Outcome<Vec<Option<Micros>>> {
        let arguments = |command: &mut Cmd| {
            let mut packed = Vec::new();
            for edit in &edits {
                packed.clear();
                edit.numbers().into_iter().for_each(|number| packed.put_f64(number as f64));
                edit.reason().into_iter().for_each(|reason| put_reason(&mut packed, reason));
                command.arg(&*edit.id).arg(&*packed);
            }
        };
        self.run(&EDIT, &keys(bucket), arguments).await
    }

    async fn get(
        &self,
        bucket: &Bucket,
        ids: Vec<Vec<u8>>,
        with_bodies: bool,
    ) -> Outcome<(Micros, Vec<Stored>)> {
        type Texts = Vec<Option<Vec<u8>>>;
        let (now, records, bodies): (_, Texts, Texts) =
            self.run(&GET, &keys(bucket), |command| _ = command.arg(with_bodies).arg(&ids)).await?;
        let bodies = bodies.into_iter().chain(std::iter::repeat(None));
        let found = ids.into_iter().zip(records).zip(bodies);
        let jobs =
            found.filter_map(|((id, record), body)| Some(stored(id, &record?, body.unwrap_or_default())));
        Ok((now, jobs.collect::<Outcome<_>>()?))
    }

    async fn scan(
        &self,
        bucket: &Bucket,
        state: State,
        after: Position,
        limit: usize,
    ) -> Outcome<Vec<Position>> {
        let arguments =
            |command: &mut Cmd| _ = command.arg(state as u8).arg(after.0).arg(&*after.1).arg(limit);
        let found: Vec<(Vec<u8>, f64)> = self.run(&SCAN, &keys(bucket), arguments).await?;
        Ok(found.into_iter().map(|(id, at)| (at as Micros, id)).collect())
    }

    async fn count(&self, bucket: &Bucket) -> Outcome<Counts> {
        let (delayed, ready, reserved, dead, is_paused) = self.run(&COUNT, &keys(bucket), |_| {}).await?;
        Ok(Counts { delayed, ready, reserved, dead, is_paused })
    }

    async fn list(&self, bucket: &Bucket, cursor: Vec<u8>) -> Outcome<Listing> {
        let cursor: &[u8] = if cursor.is_empty() { b"0" } else { &cursor };
        let (next, ids, sizes): (Vec<u8>, Vec<Vec<u8>>, Vec<usize>) =
            self.run(&LIST, &keys(bucket), |command| _ = command.arg(cursor).arg(MAX_BATCH)).await?;
        Ok(Listing {
            jobs: ids.into_iter().zip(sizes).collect(),
            next: Some(next).filter(|next| next != b"0"),
        })
    }

    async fn put(&self, bucket: &Bucket, jobs: Vec<Stored>) -> Outcome<()> {
        self.check_is_safe().await?;
        let arguments = |command: &mut Cmd| {
            jobs.iter().for_each(|job| _ = command.arg(&*job.id).arg(&*job.body).arg(&*record(job)))
        };
        self.run(&PUT, &keys(bucket), arguments).await
    }

    fn is_shared(&self) -> bool {
        true
    }

    async fn announce(&self, message: String) -> Outcome<()> {
        // By any master, so that one that is down does not silence the rest.
        let slot = fastrand::u16(..).to_string();
        Ok(self.shared.link.send(&slot, ::redis::pipe().publish(CHANNEL, message).clone()).await.map(drop)?)
    }

    async fn listen(&self, hear: &(dyn for<'a> Fn(&'a str) + Sync)) -> Outcome<()> {
        let (mut requests, mut messages) = self.shared.link.subscriber().await?.split();
        requests.subscribe(CHANNEL).await?;
        loop {
            match time::timeout(5 * CHECK, messages.next()).await {
                Ok(Some(message)) => hear(&String::from_utf8_lossy(message.get_payload_bytes())),
                Ok(None) => return Ok(()),
                // A server that has vanished closes nothing.
                Err(_) => time::timeout(5 * CHECK, requests.ping::<()>()).await.map_err(Failure::other)??,
            }
        }
    }
}
