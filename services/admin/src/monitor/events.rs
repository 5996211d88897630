//! The stored events.

use std::time::SystemTime;

use prost::Message;
use sqlx::AnyConnection;
use weft_proto::{
    Error,
    admin::{Event, ListEventsRequest, ListEventsResponse},
    page, page_size, parse_page_token,
};
use weft_store::{Database, for_rows};

use super::slot::micros;

const MAX_EVENTS: i64 = 10_000;
const MAX_EVENT_BYTES: usize = 16 << 10;
/// An event from a clock that is further ahead would stay at the top of the list.
const MAX_LEAD_MICROS: i64 = 60_000_000;

struct Row {
    time: i64,
    level: i64,
    words: String,
    event: Vec<u8>,
}

impl Row {
    fn new(event: &Event, latest: i64) -> Self {
        let words = [&event.message, &event.cause, &event.node].into_iter().chain(event.fields.values());
        Self {
            time: micros(event.time.unwrap_or_default()).min(latest),
            level: event.level.into(),
            words: searchable(&Vec::from_iter(words.map(String::as_str)).join("\n")),
            event: event.encode_to_vec(),
        }
    }
}

/// PostgreSQL's text cannot hold a NUL.
fn searchable(text: &str) -> String {
    text.to_lowercase().replace('\0', " ")
}

/// An event that is sent again is stored once.
pub(super) async fn add(database: &Database, node: &str, events: Vec<Event>) -> Result<(), Error> {
    if events.is_empty() {
        return Ok(());
    }
    let latest = micros(SystemTime::now().into()) + MAX_LEAD_MICROS;
    let events = events.into_iter().filter(|event| event.encoded_len() <= MAX_EVENT_BYTES);
    // Each has a limit of its own, since the time tells a process's events apart.
    let rows = Vec::from_iter(
        events
            .zip(latest..)
            .map(|(event, latest)| Row::new(&Event { node: node.to_owned(), ..event }, latest)),
    );
    let add = async |connection: &mut AnyConnection| {
        let insert = "INSERT INTO admin_events VALUES {rows} ON CONFLICT DO NOTHING";
        for_rows(connection, insert, 5, &rows, |query, Row { time, level, words, event }| {
            query.bind(*time).bind(node.to_owned()).bind(*level).bind(words.clone()).bind(event.clone())
        })
        .await?;
        let sql = "DELETE FROM admin_events WHERE time <= (SELECT time FROM admin_events ORDER BY time DESC LIMIT 1 OFFSET $1)";
        sqlx::query(sql).bind(MAX_EVENTS).execute(connection).await?;
        Ok(())
    };
    Ok(database.transact(add).await?)
}

/// A page token is `TIME:NODE`.
fn position(token: &str) -> Option<(i64, &str)> {
    let (time, node) = token.split_once(':').filter(|_| !token.contains('\0'))?;
    Some((time.parse().ok()?, node))
}

/// For `LIKE`, with `!` as its escape.
fn pattern(search: &str) -> String {
    let text = searchable(&format!("{:.1000}", search.trim()));
    format!("%{}%", text.replace('!', "!!").replace('%', "!%").replace('_', "!_"))
}

pub(super) async fn list(
    database: &Database,
    request: ListEventsRequest,
) -> Result<ListEventsResponse, Error> {
    let (time, node) = parse_page_token(&request.page_token, position)?.unwrap_or((i64::MAX, ""));
    let read = async |connection: &mut AnyConnection| {
        let sql = "SELECT time, event FROM admin_events WHERE (time, node) < ($1, $2) AND level >= $3 \
                   AND words LIKE $4 ESCAPE '!' ORDER BY time DESC, node DESC LIMIT $5";
        let query = sqlx::query_as(sql)
            .bind(time)
            .bind(node)
            .bind(i64::from(request.level))
            .bind(pattern(&request.search));
        Ok(query.bind(page_size(request.page_size) as i64 + 1).fetch_all(connection).await?)
    };
    let rows: Vec<(i64, Vec<u8>)> = database.read(read).await?;
    let all = rows.iter().map(|(_, event)| Event::decode(&**event).unwrap_or_default());
    let (events, last_node) = page(all, request.page_size, |event| &event.node);
    let next_page_token =
        if last_node.is_empty() { last_node } else { format!("{}:{last_node}", rows[events.len() - 1].0) };
    Ok(ListEventsResponse { events, next_page_token })
}
