//! Weft's own log lines from the level info up, which wait here until the process reports them.

use std::{
    collections::VecDeque,
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use prometheus_client::metrics::{counter::Counter, family::Family};
use tracing::{Level, Metadata};
use weft_proto::{
    admin::{Event, EventLevel, MAX_INCIDENTS},
    clip,
};

use super::Value;

const MAX_WAITING: usize = 1000;
/// The fields that can hold the cause.
const CAUSES: [&str; 4] = ["cause", "error", "reason", "fault"];
/// How many of the latest events a new one may be a repeat of.
const REPEAT_REACH: usize = 16;

type Counts = Family<[(&'static str, &'static str); 1], Counter>;

static COUNTS: LazyLock<Counts> = LazyLock::new(|| {
    let counts = Counts::default();
    for level in [Level::INFO, Level::WARN, Level::ERROR] {
        drop(counts.get_or_create(&[("level", named(level).1)]));
    }
    counts
});
static WAITING: Mutex<Waiting> =
    Mutex::new(Waiting { events: VecDeque::new(), latest: SystemTime::UNIX_EPOCH, dropped: 0 });

struct Waiting {
    events: VecDeque<Event>,
    latest: SystemTime,
    dropped: u32,
}

pub(super) fn is_one(site: &Metadata<'_>) -> bool {
    *site.level() <= Level::INFO && site.target().starts_with("weft")
}

pub(super) fn counts() -> Counts {
    COUNTS.clone()
}

/// As the API and the metric have it.
fn named(level: Level) -> (EventLevel, &'static str) {
    match level {
        Level::ERROR => (EventLevel::Error, "error"),
        Level::WARN => (EventLevel::Warning, "warning"),
        _ => (EventLevel::Info, "info"),
    }
}

pub(super) fn add(level: Level, message: &str, fields: &[(&'static str, Value<'_>)]) {
    let (level, name) = named(level);
    COUNTS.get_or_create(&[("level", name)]).inc();
    let mut event = Event { level: level.into(), message: clip(message), ..Event::default() };
    for (name, value) in fields {
        let value = match value {
            Value::Text(text) => clip(text),
            Value::Plain(value) => value.to_string(),
        };
        match CAUSES.contains(name) && event.cause.is_empty() {
            true => event.cause = value,
            false => drop(event.fields.insert((*name).to_owned(), value)),
        }
    }
    WAITING.lock().add(event);
}

/// The oldest that wait, as many as fit in a report.
pub fn take() -> Vec<Event> {
    WAITING.lock().take()
}

impl Waiting {
    fn add(&mut self, event: Event) {
        // What operators did has room of its own.
        let room = if event.fields.contains_key("by") { 2 * MAX_WAITING } else { MAX_WAITING };
        let mut recent = self.events.iter_mut().rev().take(REPEAT_REACH);
        if let Some(same) = recent.find(|other| is_repeat(other, &event)) {
            same.repeats = same.repeats.saturating_add(1);
        } else if self.events.len() >= room {
            self.dropped = self.dropped.saturating_add(1);
        } else {
            self.push(event);
        }
    }

    fn push(&mut self, event: Event) {
        // The time tells a process's events apart.
        self.latest = SystemTime::now().max(self.latest + Duration::from_micros(1));
        self.events.push_back(Event { time: Some(self.latest.into()), ..event });
    }

    fn take(&mut self) -> Vec<Event> {
        let count = self.events.len().min(MAX_INCIDENTS);
        let events = self.events.drain(..count).collect();
        if let dropped @ 1.. = std::mem::take(&mut self.dropped) {
            let message = format!("{dropped} events came too fast to be kept: see this process's log");
            self.push(Event { level: EventLevel::Warning.into(), message, ..Event::default() });
        }
        events
    }
}

fn is_repeat(earlier: &Event, later: &Event) -> bool {
    let is_kept = |(name, _): &(&String, &String)| !name.ends_with("_id");
    (&earlier.message, &earlier.cause) == (&later.message, &later.cause)
        && !later.fields.contains_key("by")
        && earlier.fields.iter().filter(is_kept).eq(later.fields.iter().filter(is_kept))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_merged_or_dropped_but_an_operators_action_is_kept() {
        let mut waiting = Waiting { events: VecDeque::new(), latest: SystemTime::UNIX_EPOCH, dropped: 0 };
        let with = |name: &str, value: usize| Event {
            fields: [(name.into(), value.to_string())].into(),
            ..Event::default()
        };
        (0..50).for_each(|call| waiting.add(with("request_id", call)));
        assert_eq!((waiting.events.len(), waiting.events[0].repeats), (1, 49));

        (0..1500).for_each(|instance| waiting.add(with("id", instance)));
        waiting.add(with("by", 0));
        assert_eq!((waiting.events.len(), waiting.dropped), (1001, 501));

        (1..500).for_each(|operator| waiting.add(with("by", operator)));
        waiting.take();
        assert!(waiting.events.back().unwrap().message.starts_with("501 events came too fast"));
    }
}
