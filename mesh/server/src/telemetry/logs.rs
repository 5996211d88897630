//! Turns what `tracing` records into lines and events.

use std::fmt;

use tracing::{
    Event, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::{Layer, filter::Targets, layer::Context};

use super::{Format, Ids, Line, Sink, Value, events};

pub(super) struct Logs {
    pub(super) filter: Targets,
    pub(super) format: Format,
    pub(super) sink: Sink,
}

#[derive(Default)]
struct Fields<'a> {
    message: String,
    others: Vec<(&'static str, Value<'a>)>,
}

impl<S: Subscriber> Layer<S> for Logs {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (site, ids) = (event.metadata(), Ids::current());
        let mut fields = Fields::default();
        event.record(&mut fields);
        fields.others.extend(ids.iter().flat_map(Ids::fields));
        if self.filter.would_enable(site.target(), site.level()) {
            let mut line = Line::new(self.format, *site.level(), &fields.message);
            fields.others.iter().for_each(|(name, value)| line.field(name, value));
            self.sink.write(&line.finish());
        }
        if events::is_one(site) {
            events::add(*site.level(), &fields.message, &fields.others);
        }
    }
}

impl Fields<'_> {
    fn plain(&mut self, field: &Field, value: impl Into<serde_json::Value>) {
        self.others.push((field.name(), Value::Plain(value.into())));
    }
}

impl Visit for Fields<'_> {
    fn record_str(&mut self, field: &Field, text: &str) {
        match field.name() {
            "message" => self.message += text,
            name => self.others.push((name, Value::Text(text.to_owned().into()))),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.plain(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.plain(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.plain(field, value);
    }
}
