//! `weft backup` and `weft restore`.

mod calls;
mod file;
#[cfg(test)]
mod fuzz;
mod progress;
mod restore;
mod save;

use clap::Args;
use serde_json::Value;
use weft_proto::backup::{Count, Part};

pub(super) use self::{restore::Restore, save::Backup};
use crate::output::shown;

const KEY_FILE: &str = "The key file is not in the backup, and must be kept too: without it, users' mails and \
    phones and {cipher} values cannot be read. It is the file under `keys`, or keys.json in the data folder.";

#[derive(Args)]
struct Choice {
    /// Only these parts: discovery, config, users, queue, tokens
    #[arg(long, value_name = "PARTS", value_delimiter = ',', value_parser = part)]
    only: Vec<Part>,
}

impl Choice {
    fn has(&self, part: Part) -> bool {
        self.only.is_empty() || self.only.contains(&part)
    }
}

/// As `weft up --only` spells it.
fn role(part: Part) -> &'static str {
    match part {
        Part::Users => "user",
        Part::Tokens => "admin",
        _ => part.name(),
    }
}

fn part(text: &str) -> Result<Part, &'static str> {
    let found = Part::ALL.into_iter().find(|&part| text == part.name() || text == role(part));
    found.ok_or("expected discovery, config, users, queue or tokens")
}

fn listed(counts: &[Count]) -> String {
    shown(&Vec::from_iter(counts.iter().map(Count::to_string)).join(", "))
}

/// Such as `{"users": {"login": 2, "user": 1}}`.
fn as_json(done: &[(Part, Vec<Count>)]) -> Value {
    let numbers =
        |counts: &[Count]| Value::from_iter(counts.iter().map(|count| (&*count.noun, count.number)));
    done.iter().map(|(part, counts)| (part.name(), numbers(counts))).collect()
}

/// A line for each part. `absent` says what became of one without counts.
fn summary(done: &[(Part, Vec<Count>)], absent: &str) -> String {
    let line = |part: Part| {
        let counts = done.iter().find(|(other, _)| *other == part).map(|(_, counts)| listed(counts));
        format!("  {:<10} {}", part.name(), counts.as_deref().unwrap_or(absent))
    };
    Part::ALL.map(line).join("\n")
}
