//! The stored events.

use std::time::SystemTime;

use prost::Message;
use prost_types::Timestamp;
use sqlx::AnyConnection;
use weft_proto::{
    Error, ErrorKind,
    admin::{Event, ListEventsRequest, ListEventsResponse},
    page,
};
use weft_store::Database;

const MAX_EVENTS: i64 = 10_000;
const MAX_EVENT_BYTES: usize = 16 << 10;
/// An event from a clock that is further ahead would stay at the top of the list.
const MAX_LEAD_MICROS: i64 = 60_000_000;

fn micros(time: Timestamp) -> i64 {
    time.seconds.saturating_mul(1_000_000).saturating_add(i64::from(time.nanos / 1000))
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
    let add = async |connection: &mut AnyConnection| {
        let latest = micros(SystemTime::now().into()) + MAX_LEAD_MICROS;
        for (index, event) in (0..).zip(events).filter(|(_, event)| event.encoded_len() <= MAX_EVENT_BYTES) {
            let event = Event { node: node.to_owned(), ..event };
            let words = [&event.message, &event.cause, &event.node].into_iter().chain(event.fields.values());
            sqlx::query("INSERT INTO admin_events VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING")
                .bind(micros(event.time.unwrap_or_default()).min(latest + index))
                .bind(node)
                .bind(i64::from(event.level))
                .bind(searchable(&Vec::from_iter(words.map(String::as_str)).join("\n")))
                .bind(event.encode_to_vec())
                .execute(&mut *connection)
                .await?;
        }
        let sql = "DELETE FROM admin_events WHERE time <= (SELECT time FROM admin_events ORDER BY time DESC LIMIT 1 OFFSET $1)";
        sqlx::query(sql).bind(MAX_EVENTS).execute(connection).await?;
        Ok(())
    };
    Ok(database.transact(add).await?)
}

/// A page token is `TIME:NODE`.
pub(super) async fn list(
    database: &Database,
    request: ListEventsRequest,
) -> Result<ListEventsResponse, Error> {
    let before = match &*request.page_token {
        "" => Some((i64::MAX, "")),
        token => token.split_once(':').and_then(|(time, node)| Some((time.parse().ok()?, node))),
    };
    let before = before.filter(|(_, node)| !node.contains('\0'));
    let (time, node) = before
        .ok_or_else(|| ErrorKind::BadRequest.because("page_token: this is not from the page before"))?;
    let search = searchable(request.search.trim()).replace('!', "!!").replace('%', "!%").replace('_', "!_");
    let read = async |connection: &mut AnyConnection| {
        let sql = "SELECT time, event FROM admin_events WHERE (time, node) < ($1, $2) AND level >= $3 \
                   AND words LIKE $4 ESCAPE '!' ORDER BY time DESC, node DESC LIMIT $5";
        let query = sqlx::query_as(sql)
            .bind(time)
            .bind(node)
            .bind(i64::from(request.level))
            .bind(format!("%{search:.1000}%"));
        Ok(query.bind(weft_proto::page_size(request.page_size) as i64 + 1).fetch_all(connection).await?)
    };
    let rows: Vec<(i64, Vec<u8>)> = database.read(read).await?;
    let all = rows.iter().map(|(_, event)| Event::decode(&**event).unwrap_or_default());
    let (events, last_node) = page(all, request.page_size, |event| &event.node);
    let next_page_token =
        if last_node.is_empty() { last_node } else { format!("{}:{last_node}", rows[events.len() - 1].0) };
    Ok(ListEventsResponse { events, next_page_token })
}
