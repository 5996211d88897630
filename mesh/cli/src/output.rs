//! What commands print: words and tables for people, or with `--json` one value a line.

use std::{
    fmt::Display,
    io::{self, Write},
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use comfy_table::{Table, presets};
use serde_json::{Value, json};
use weft_client::config::Quoted;
pub(crate) use weft_console::json::of as json_of;

static IS_JSON: AtomicBool = AtomicBool::new(false);
static WRITE_FAILURE: OnceLock<io::Error> = OnceLock::new();

pub(crate) fn choose_json(is_json: bool) {
    IS_JSON.store(is_json, Relaxed);
}

pub(crate) fn is_json() -> bool {
    IS_JSON.load(Relaxed)
}

/// Prints a line in any mode. Unlike `println!`, it does not panic when the reader has gone, as `head` does.
pub(crate) fn print(text: impl Display) {
    note_failure(writeln!(io::stdout(), "{text}"));
}

/// A reader that has gone wanted no more.
fn note_failure(written: io::Result<()>) {
    if let Some(error) = written.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        let _ = WRITE_FAILURE.set(error);
    }
}

/// Fails if any output was lost, as on a full disk.
pub(crate) fn finish() -> anyhow::Result<()> {
    note_failure(io::stdout().flush());
    WRITE_FAILURE.get().map_or(Ok(()), |error| anyhow::bail!("cannot write to standard output: {error}"))
}

/// Prints `text` for people, or `data` for scripts.
pub(crate) fn tell(text: impl Display, data: impl FnOnce() -> Value) {
    if is_json() { print(data()) } else { print(text) }
}

/// Says what was done.
pub(crate) fn say(text: impl Display) {
    value("message", text);
}

/// Prints a value alone, so that a shell can take it, or else under its name.
pub(crate) fn value(name: &str, text: impl Display) {
    tell(&text, || json!({name: text.to_string()}));
}

/// Prints text as it is, with no line end added, or else under its name.
pub(crate) fn content(name: &str, text: &str) {
    if is_json() { value(name, text) } else { note_failure(io::stdout().write_all(text.as_bytes())) }
}

/// Prints a table, or an array of the API's messages.
pub(crate) fn list<T: prost::Name, const N: usize>(
    header: [&str; N],
    items: Vec<T>,
    row: impl Fn(T) -> [String; N],
) {
    if is_json() { print(array(&items)) } else { table(header, items.into_iter().map(row)) }
}

pub(crate) fn array<T: prost::Name>(items: &[T]) -> Value {
    items.iter().map(json_of).collect()
}

pub(crate) fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let mut table = Table::new();
    let rows = rows.into_iter().map(|row| row.map(|cell| shown(&cell)));
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    print(table.trim_fmt());
}

/// A table after an empty line, unless it has no rows.
pub(crate) fn section<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let mut rows = rows.into_iter().peekable();
    if rows.peek().is_some() {
        print("");
        table(header, rows);
    }
}

/// In quotes if it would not stay on its line, or could steer the terminal.
pub(crate) fn shown(text: &str) -> String {
    if text.contains(char::is_control) { Quoted(text).to_string() } else { text.to_owned() }
}

/// To the second.
pub(crate) fn time(time: prost_types::Timestamp) -> String {
    prost_types::Timestamp { nanos: 0, ..time }.to_string()
}

/// The words of an enum's value, without its prefix.
pub(crate) fn words(name: &str, prefix: &str) -> String {
    name.trim_start_matches(prefix).to_lowercase().replace('_', " ")
}

/// Such as `1 job` or `2 jobs`.
pub(crate) fn counted(number: impl TryInto<u64>, noun: &str) -> String {
    weft_proto::backup::Count { noun: noun.to_owned(), number: number.try_into().unwrap_or_default() }
        .to_string()
}

/// Points out a likely mistake, on standard error.
pub(crate) fn note(text: impl Display) {
    eprintln!("note: {text}");
}

/// On standard error, so that a script still gets only the answer.
pub(crate) fn warn_if_stale(is_stale: bool) {
    if is_stale {
        eprintln!("warning: the mesh has lost touch with its database, and this is the last that it knew");
    }
}
