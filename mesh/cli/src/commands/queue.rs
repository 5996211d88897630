//! `weft queue`.

use std::{
    io::{Read, Write},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use clap::{Args, Subcommand};
use prost_types::Timestamp;
use serde_json::json;
use weft_proto::{
    queue::*,
    units::{parse_any_duration, parse_duration},
};

use super::{PAGE_SIZE, Remote};
use crate::output::{is_json, json_of, list, note, print, say, shown, tell, time, words};

/// More than the queue takes, so that it can say what its limit is.
const MAX_INPUT_BYTES: u64 = 2 << 20;

#[derive(Subcommand)]
pub(super) enum Queue {
    /// Add a job, and print its id
    Push(Push),
    /// Take due jobs, and print each as a line of JSON
    Pop {
        /// The topic
        topic: String,
        /// The most jobs to take
        #[arg(long, default_value_t = 1)]
        count: i32,
        /// How long to wait for one
        #[arg(long, value_name = "TIME", value_parser = parse_duration, default_value = "0s")]
        wait: Duration,
        /// Finish them once they are printed. Otherwise they come back after their ttr
        #[arg(long)]
        finish: bool,
    },
    /// Finish jobs that were taken
    Finish {
        /// Their receipts
        #[arg(required = true)]
        receipts: Vec<String>,
    },
    /// Print a job as JSON
    Get(OneJob),
    /// Remove a job
    Cancel {
        #[command(flatten)]
        job: OneJob,
        /// Even while a consumer holds it
        #[arg(long)]
        force: bool,
    },
    /// Count the jobs of one topic, or of each
    Stats {
        /// The topic
        topic: Option<String>,
    },
    /// List a topic's dead jobs
    Dead {
        /// The topic
        topic: String,
    },
    /// Make dead jobs ready again
    Requeue(DeadJobs),
    /// Remove dead jobs
    Purge(DeadJobs),
    /// Stop a topic's deliveries
    Pause {
        /// The topic
        topic: String,
    },
    /// Let a topic deliver again
    Resume {
        /// The topic
        topic: String,
    },
}

#[derive(Args)]
pub(super) struct Push {
    /// The topic
    topic: String,
    /// The body, or `-` for standard input
    #[arg(default_value = "", hide_default_value = true)]
    body: String,
    /// Its id [default: a new one]
    #[arg(long)]
    id: Option<String>,
    /// Make it due after this time, such as 30m: up to ten years
    #[arg(long, value_name = "TIME", value_parser = parse_any_duration, allow_hyphen_values = true)]
    delay: Option<Duration>,
    /// Make it due at this time, such as 2030-01-02T15:04:05Z
    #[arg(long, value_name = "TIME", conflicts_with = "delay")]
    at: Option<Timestamp>,
    /// How long a consumer holds it [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    ttr: Option<Duration>,
    /// How many deliveries may follow the first [default: 3]
    #[arg(long)]
    retries: Option<i32>,
    /// Take the place of a job with this id
    #[arg(long, requires = "id")]
    replace: bool,
}

#[derive(Args)]
pub(super) struct OneJob {
    /// The topic
    topic: String,
    /// The job's id
    id: String,
}

#[derive(Args)]
pub(super) struct DeadJobs {
    /// The topic
    topic: String,
    /// The jobs' ids, unless --all is given
    #[arg(required_unless_present = "all")]
    ids: Vec<String>,
    /// All its dead jobs
    #[arg(long, conflicts_with = "ids")]
    all: bool,
}

impl Queue {
    pub(super) async fn run(self, remote: &Remote) -> anyhow::Result<()> {
        let mut queue = remote.connect()?.queue().service();
        match self {
            Self::Push(push) => {
                let pushed = remote
                    .ask(queue.push(PushRequest { jobs: vec![push.job()?] }))
                    .await?
                    .jobs
                    .pop()
                    .unwrap_or_default();
                match pushed.outcome() {
                    PushOutcome::Duplicate => eprintln!(
                        "A job with this id is live, so nothing changed. --replace takes its place."
                    ),
                    PushOutcome::Dead => {
                        bail!("a dead job has this id: requeue or purge it, or push with --replace")
                    }
                    _ => {}
                }
                tell(shown(&pushed.id), || json_of(&pushed));
            }
            Self::Pop { topic, count, wait, finish } => {
                let popping = queue.pop(PopRequest { topic, count, wait: Some(wait.try_into()?) });
                let jobs = remote.ask_waiting(wait, popping).await?.jobs;
                // A job that could not be printed must not be finished.
                jobs.iter().try_for_each(|job| writeln!(std::io::stdout(), "{}", as_json(job)))?;
                if finish && !jobs.is_empty() {
                    remote
                        .ask(queue.finish(FinishRequest {
                            receipts: jobs.into_iter().map(|job| job.receipt).collect(),
                        }))
                        .await?;
                }
            }
            Self::Finish { receipts } => {
                let stale = remote.ask(queue.finish(FinishRequest { receipts })).await?.stale_receipts;
                ensure!(stale.is_empty(), "these deliveries were over already: {}", shown(&stale.join(" ")));
            }
            Self::Get(OneJob { topic, id }) => print(as_json(
                &remote.ask(queue.get(GetRequest { topic, id })).await?.job.unwrap_or_default(),
            )),
            Self::Cancel { job: OneJob { topic, id }, force } => {
                remote.ask(queue.cancel(CancelRequest { topic, id, force })).await?;
                say("Cancelled.");
            }
            Self::Stats { topic } => {
                let topics = remote.pages(async |page_token| {
                    let request = StatsRequest {
                        topic: topic.clone().unwrap_or_default(),
                        page_token,
                        ..Default::default()
                    };
                    Ok(queue.stats(request).await?.map(|page| (page.topics, page.next_page_token)))
                });
                list(
                    ["TOPIC", "DELAYED", "READY", "RESERVED", "DEAD", "OLDEST DUE AND ITS ID", "STATE"],
                    topics.await?,
                    stats_row,
                );
            }
            Self::Dead { topic } => {
                let jobs = remote.pages(async |page_token| {
                    let page = queue
                        .list_dead(ListDeadRequest { topic: topic.clone(), page_size: PAGE_SIZE, page_token })
                        .await?;
                    Ok(page.map(|page| (page.jobs, page.next_page_token)))
                });
                list(["ID", "DIED", "ATTEMPTS", "REASON"], jobs.await?, dead_row);
            }
            Self::Requeue(DeadJobs { topic, ids, all }) => {
                let request = RequeueDeadRequest { topic, ids, all };
                let count = repeat(async || {
                    remote
                        .ask(queue.requeue_dead(request.clone()))
                        .await
                        .map(|reply| (reply.count, reply.more))
                });
                tell_count("Requeued", count.await?);
            }
            Self::Purge(DeadJobs { topic, ids, all }) => {
                let request = PurgeDeadRequest { topic, ids, all };
                let count = repeat(async || {
                    remote.ask(queue.purge_dead(request.clone())).await.map(|reply| (reply.count, reply.more))
                });
                tell_count("Purged", count.await?);
            }
            Self::Pause { topic } => {
                let known = remote
                    .ask(queue.stats(StatsRequest { topic: topic.clone(), ..Default::default() }))
                    .await?;
                if known.topics.iter().all(|stats| stats.buckets == 0) {
                    note(format_args!("nothing has been pushed to {topic} yet"));
                }
                remote.ask(queue.pause(PauseRequest { topic: topic.clone() })).await?;
                say(format_args!("Paused {topic}."));
            }
            Self::Resume { topic } => {
                remote.ask(queue.resume(ResumeRequest { topic: topic.clone() })).await?;
                say(format_args!("Resumed {topic}."));
            }
        }
        Ok(())
    }
}

impl Push {
    fn job(self) -> anyhow::Result<NewJob> {
        let content = if self.body == "-" {
            let mut bytes = Vec::new();
            std::io::stdin()
                .take(MAX_INPUT_BYTES)
                .read_to_end(&mut bytes)
                .context("cannot read standard input")?;
            String::from_utf8(bytes)
                .map_or_else(|binary| new_job::Content::Data(binary.into_bytes()), new_job::Content::Body)
        } else {
            new_job::Content::Body(self.body)
        };
        let delay = self.delay.map(TryInto::try_into).transpose()?.map(new_job::When::Delay);
        Ok(NewJob {
            topic: self.topic,
            id: self.id.unwrap_or_default(),
            when: delay.or(self.at.map(new_job::When::DueTime)),
            ttr: self.ttr.map(TryInto::try_into).transpose()?,
            retries: self.retries,
            content: Some(content),
            replace: self.replace,
            // Where a traced script or build keeps its context.
            traceparent: std::env::var("TRACEPARENT").unwrap_or_default(),
            tracestate: std::env::var("TRACESTATE").unwrap_or_default(),
        })
    }
}

fn tell_count(done: &str, count: u64) {
    tell(format_args!("{done} {count}."), || json!({"count": count}));
    if count == 0 {
        note("no such job is dead: see `weft queue dead TOPIC`");
    }
}

/// Adds up the counts until no more are left.
async fn repeat(mut call: impl AsyncFnMut() -> anyhow::Result<(u32, bool)>) -> anyhow::Result<u64> {
    let mut total = 0;
    loop {
        let (count, has_more) = call().await?;
        total += u64::from(count);
        if !has_more {
            return Ok(total);
        }
    }
}

/// Short for people, and with `--json` the API's whole message.
fn as_json(job: &Job) -> serde_json::Value {
    if is_json() {
        return json_of(job);
    }
    let state = words(job.state().as_str_name(), "JOB_STATE_");
    let mut json = json!({"topic": job.topic, "id": job.id, "state": state, "attempt": job.attempt});
    let text = |time: Option<Timestamp>| time.map(|time| time.to_string()).unwrap_or_default();
    let content = match job.content.clone().unwrap_or(job::Content::Body(String::new())) {
        job::Content::Body(text) => ("body", text),
        job::Content::Data(bytes) => ("data", STANDARD.encode(bytes)),
    };
    json[content.0] = content.1.into();
    let others = [
        ("receipt", job.receipt.clone()),
        ("reason", job.reason.clone()),
        ("traceparent", job.traceparent.clone()),
        ("tracestate", job.tracestate.clone()),
        ("dueTime", text(job.due_time)),
        ("endTime", text(job.end_time)),
    ];
    others
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .for_each(|(name, value)| json[name] = value.into());
    json
}

fn stats_row(stats: TopicStats) -> [String; 7] {
    let [delayed, ready, reserved, dead] =
        [stats.delayed, stats.ready, stats.reserved, stats.dead].map(|count| count.to_string());
    let oldest = stats
        .oldest_due_time
        .map(|due| format!("{} {}", time(due), shown(&stats.oldest_due_id)))
        .unwrap_or_default();
    [stats.topic, delayed, ready, reserved, dead, oldest, if stats.paused { "paused" } else { "" }.to_owned()]
}

fn dead_row(job: Job) -> [String; 4] {
    [job.id, job.end_time.map(time).unwrap_or_default(), job.attempt.to_string(), job.reason]
}
