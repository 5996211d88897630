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
const LEVELS: [(EventLevel, &str); 3] =
    [(EventLevel::Info, "info"), (EventLevel::Warning, "warning"), (EventLevel::Error, "error")];

type Counts = Family<[(&'static str, &'static str); 1], Counter>;

static COUNTS: LazyLock<Counts> = LazyLock::new(|| {
    let counts = Counts::default();
    LEVELS.iter().for_each(|(_, name)| drop(counts.get_or_create(&[("level", name)])));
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

pub(super) fn add(level: Level, message: &str, fields: &[(&'static str, Value<'_>)]) {
    let (level, name) = LEVELS[usize::from(level <= Level::WARN) + usize::from(level == Level::ERROR)];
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
    let waiting = &mut *WAITING.lock();
    let count = waiting.events.len().min(MAX_INCIDENTS);
    let events = waiting.events.drain(..count).collect();
    if let dropped @ 1.. = std::mem::take(&mut waiting.dropped) {
        let message = format!("{dropped} events came too fast to be kept: see this process's log");
        waiting.add(Event { level: EventLevel::Warning.into(), message, ..Event::default() });
    }
    events
}

impl Waiting {
    fn add(&mut self, mut event: Event) {
        let is_full = self.events.len() >= MAX_WAITING;
        if let Some(same) = self.events.iter_mut().rev().take(16).find(|other| is_repeat(other, &event)) {
            same.repeats = same.repeats.saturating_add(1);
        } else if is_full && !event.fields.contains_key("by") || self.events.len() >= 2 * MAX_WAITING {
            // What operators did has room of its own.
            self.dropped = self.dropped.saturating_add(1);
        } else {
            // The time tells a process's events apart.
            self.latest = SystemTime::now().max(self.latest + Duration::from_micros(1));
            event.time = Some(self.latest.into());
            self.events.push_back(event);
        }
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
    }
}
