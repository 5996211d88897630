//! What commands print.

use std::{fmt::Display, io::Write};

use comfy_table::{Table, presets};
use weft_client::config::Quoted;

/// Prints a line. Unlike `println!`, it does not panic when the reader has gone, as `head` does.
pub(crate) fn say(text: impl Display) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

pub(crate) fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    say(table.trim_fmt());
}

/// In quotes if it would not stay on its line, or could steer the terminal.
pub(crate) fn shown(text: &str) -> String {
    if text.contains(char::is_control) { Quoted(text).to_string() } else { text.to_owned() }
}

/// To the second.
pub(crate) fn time(time: prost_types::Timestamp) -> String {
    prost_types::Timestamp { nanos: 0, ..time }.to_string()
}

/// On standard error, so that a script still gets only the answer.
pub(crate) fn warn_if_stale(is_stale: bool) {
    if is_stale {
        eprintln!("warning: the mesh has lost touch with its database, and this is the last that it knew");
    }
}
