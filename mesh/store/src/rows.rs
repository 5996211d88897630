//! One statement for many rows, which sqlx's `QueryBuilder` cannot write for both dialects.

use sqlx::{Any, AnyConnection, AssertSqlSafe, any::AnyArguments, query::Query};

use crate::StoreError;

const MAX_ROWS: usize = 256;

/// Runs `sql` with `{rows}` replaced by `($1, $2), ($3, $4), …`, or by `$1, $2, …` if `width` is 1.
/// `bind` adds the `width` values of one row.
pub async fn for_rows<T: Sync>(
    connection: &mut AnyConnection,
    sql: &str,
    width: usize,
    mut rows: &[T],
    bind: impl for<'q> Fn(Query<'q, Any, AnyArguments>, &T) -> Query<'q, Any, AnyArguments>,
) -> Result<(), StoreError> {
    // sqlx finds a numbered parameter of SQLite's by a search, so a long list would take quadratic time.
    let is_numbered = connection.backend_name() != "SQLite";
    let placeholder = |number| if is_numbered { format!("${number}") } else { "?".to_owned() };
    while !rows.is_empty() {
        // Only powers of two, so that there are few statements to prepare.
        let (batch, rest) = rows.split_at(MAX_ROWS.min(1 << rows.len().ilog2()));
        let placeholders = (0..batch.len()).map(|row| {
            let values =
                (1..=width).map(|column| placeholder(row * width + column)).collect::<Vec<_>>().join(",");
            if width == 1 { values } else { format!("({values})") }
        });
        let query =
            sqlx::query(AssertSqlSafe(sql.replace("{rows}", &placeholders.collect::<Vec<_>>().join(","))));
        let query = batch.iter().fold(query, &bind);
        query.execute(&mut *connection).await?;
        rows = rest;
    }
    Ok(())
}
