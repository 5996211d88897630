//! `weft status`: the mesh at a glance, and what is wrong with it.

mod survey;

use serde_json::{Value, json};
use weft_proto::{
    admin::{guard::Kind, *},
    queue::TopicStats,
};

use self::survey::Survey;
use super::{Remote, breakers, events, services};
use crate::output::{array, counted, is_json, json_of, print, section, time, words};

/// Of each kind. The console and the other commands have the rest.
const MAX_SHOWN: usize = 10;

pub(super) async fn run(remote: &Remote) -> anyhow::Result<()> {
    let survey = Survey::take(remote).await?;
    if is_json() {
        print(as_json(&survey))
    } else {
        show(survey)
    }
    Ok(())
}

fn as_json(survey: &Survey) -> Value {
    let problems = problems(survey)
        .into_iter()
        .map(|[subject, problem]| json!({"subject": subject, "problem": problem}));
    json!({
        "problems": Value::from_iter(problems),
        "nodes": array(&survey.nodes),
        "calls": survey.calls.as_ref().map(json_of),
        "registry": survey.size.as_ref().map(json_of),
        "troubledInstances": array(&survey.instances),
        "troubledGuards": array(&survey.guards),
        "forcedBreakers": array(&survey.forced),
        "failures": array(&survey.failures),
        "config": survey.config.as_ref().map(json_of),
        "topics": survey.topics.as_deref().map(array),
        "warnings": array(&survey.warnings),
    })
}

fn show(survey: Survey) {
    let problems = problems(&survey);
    summary(&survey).iter().for_each(|(name, text)| print(format_args!("{name:<9} {text}")));
    section(["PROCESS", "STATE", "VERSION", "STARTED", "ROLES"], survey.nodes.into_iter().map(node_row));
    if problems.is_empty() && survey.failures.iter().all(is_callers_mistake) {
        print("\nNothing is wrong.");
    }
    section(["WHAT", "PROBLEM"], problems);
    section(
        ["FAILED ROUTE", "CODE", "IN 10 MIN", "LAST", "AT", "CAUSE"],
        survey.failures.into_iter().map(failure_row),
    );
    section(events::HEADER, survey.warnings.into_iter().map(events::row));
}

fn summary(survey: &Survey) -> Vec<(&'static str, String)> {
    let calls = survey.calls.map(|now| {
        let slowest = now.p99_millis.map(|millis| format!(", p99 {millis:.1} ms")).unwrap_or_default();
        format!("{:.1} a second, of which {:.1} fail{slowest}", now.calls, now.errors)
    });
    let services = survey.size.map(|size| match size.service_count {
        0 => "none: add one with `weft register NAME HOST:PORT --expose`".to_owned(),
        count => format!("{count}, with {} of {} instances serving", size.serving_count, size.instance_count),
    });
    let config = survey.config.as_ref().map(|config| {
        Vec::from_iter(config.sources.iter().map(|source| format!("{} {}", source.file_count, source.name)))
            .join(", ")
    });
    let queue = survey.topics.as_ref().map(|topics| {
        let sum = |count: fn(&_) -> u32| topics.iter().map(|topic| u64::from(count(topic))).sum::<u64>();
        let (delayed, ready, dead) =
            (sum(|topic| topic.delayed), sum(|topic| topic.ready), sum(|topic| topic.dead));
        format!("{}; jobs: {delayed} delayed, {ready} ready, {dead} dead", counted(topics.len(), "topic"))
    });
    let parts = [("calls", calls), ("services", services), ("config", config), ("queue", queue)];
    parts.into_iter().map(|(name, text)| (name, text.unwrap_or("not shown here".to_owned()))).collect()
}

/// Each with what it is about.
fn problems(survey: &Survey) -> Vec<[String; 2]> {
    let silent = survey.nodes.iter().filter(|node| node.state() == NodeState::Silent).map(|node| {
        [node.name.clone(), format!("silent since {}", node.report_time.map(time).unwrap_or_default())]
    });
    let running = survey.nodes.iter().filter(|node| node.state() == NodeState::Ready);
    let settings = running
        .filter(|node| !node.settings_problem.is_empty())
        .map(|node| [node.name.clone(), node.settings_problem.clone()]);
    let instances = survey
        .instances
        .iter()
        .map(|instance| [format!("{} {}", instance.service, instance.id), services::status(instance)]);
    let forced = survey.forced.iter().map(|forced| {
        let [service, method, state, until] = breakers::row(forced.clone());
        [service, format!("breaker forced {state} for {method} until {until}")]
    });
    let sources = survey.config.iter().flat_map(|config| &config.sources);
    let sources = sources
        .filter(|source| !source.problem.is_empty())
        .map(|source| [format!("config {}", source.name), source.problem.clone()]);
    let files = survey.config.iter().flat_map(|config| &config.broken_files);
    let files = files.map(|broken| [format!("config {}", broken.file), broken.cause.clone()]);
    let dead = survey.topics.iter().flatten().filter(|stats| stats.dead > 0).map(
        |TopicStats { topic, dead, .. }| {
            [format!("queue {topic}"), format!("{dead} dead: see `weft queue dead {topic}`")]
        },
    );

    let mut all = survey.unanswered.clone();
    all.extend(silent.take(MAX_SHOWN));
    all.extend(settings.take(MAX_SHOWN));
    all.extend(instances.take(MAX_SHOWN));
    all.extend(forced.take(MAX_SHOWN));
    all.extend(survey.guards.iter().map(guard_problem).take(MAX_SHOWN));
    all.extend(sources.take(MAX_SHOWN));
    all.extend(files.take(MAX_SHOWN));
    all.extend(dead.take(MAX_SHOWN));
    all
}

fn guard_problem(guard: &Guard) -> [String; 2] {
    let problem = match &guard.kind {
        Some(Kind::Breaker(breaker)) => format!("breaker of {} is open", breaker.method),
        Some(Kind::Bulkhead(bulkhead)) => format!("bulkhead of {} is full", bulkhead.capacity),
        Some(Kind::AvoidedAddress(address)) => format!("{address} is avoided because its calls fail"),
        None => String::new(),
    };
    [
        format!("{} {}", guard.service, guard.version).trim_end().to_owned(),
        format!("{problem}, at {}", guard.gateway),
    ]
}

fn is_callers_mistake(failure: &Failure) -> bool {
    failure.code.starts_with('A') || failure.code == weft_proto::ErrorKind::NoRoute.code()
}

fn node_row(node: Node) -> [String; 5] {
    let (state, started) = (words(node.state().as_str_name(), "NODE_STATE_"), node.start_time.map(time));
    [node.name, state, node.version, started.unwrap_or_default(), node.roles.join(", ")]
}

fn failure_row(failure: Failure) -> [String; 6] {
    let (last, place) =
        (failure.time.map(time).unwrap_or_default(), format!("{} {}", failure.service, failure.address));
    [failure.route, failure.code, failure.count.to_string(), last, place, failure.cause]
}
