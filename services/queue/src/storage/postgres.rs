//! Jobs in PostgreSQL. Each change is one statement over arrays.

use foldhash::{HashMap, HashSet};
use sqlx::{
    AssertSqlSafe, ConnectOptions, PgConnection, Row,
    postgres::{PgArguments, PgConnectOptions, PgRow},
    query::Query,
};
use weft_store::{END_WHEN_IDLE, Pool, StoreError, WORK_TIME};

use super::*;

const CONNECTIONS: usize = 8;
const CHANNEL: &str = "weft_queue";
const DEADLOCK: &str = "40P01";
const DISK_FULL: &str = "53100";
/// A queue's table swings between empty and huge faster than its statistics follow, so a plan that suits
/// an empty one must never be chosen.
const SETUP: &str = "SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off;
    SET jit = off; SET plan_cache_mode = force_generic_plan; SET statement_timeout = '10s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

const NOW: &str = "(extract(epoch FROM statement_timestamp()) * 1000000)::bigint";
const IS_PAUSED: &str = "EXISTS (SELECT FROM queue_topics WHERE name = $1 AND paused <> 0)";
/// In a subquery it is worked out once, and can bound an index scan.
const MACROS: [(&str, &str); 2] = [("{now}", NOW), ("{is_paused}", IS_PAUSED)];

const INSERT: &str = "INSERT INTO queue_jobs
    SELECT $1, id, 0, time + nows * (SELECT {now}), 0, 0, ttr, '', header, body
    FROM unnest($3::bytea[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bytea[], $8::bytea[])
        AS job(id, time, nows, ttr, header, body)
    ORDER BY id
    ON CONFLICT (topic, id) DO UPDATE SET (state, at, token, attempt, ttr, reason, header, body) =
        (0, excluded.at, 0, 0, excluded.ttr, '', excluded.header, excluded.body) WHERE $2
    RETURNING id, at, xmax::text <> '0'";

const PUT: &str = "INSERT INTO queue_jobs
    SELECT $1, * FROM unnest($2::bytea[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bigint[],
        $8::text[], $9::bytea[], $10::bytea[])
    ON CONFLICT DO NOTHING";

const RESERVE: &str = "WITH due AS MATERIALIZED (
        SELECT ctid AS place, at, token, 2 * length(id) + octet_length(reason) + length(body) AS weight
        FROM queue_jobs WHERE topic = $1 AND state = 0 AND at <= (SELECT {now}) AND NOT {is_paused}
        ORDER BY at, id LIMIT $2 FOR UPDATE SKIP LOCKED
    ), summed AS (
        SELECT *, sum(weight) OVER (ROWS UNBOUNDED PRECEDING) - weight AS before FROM due
    )
    UPDATE queue_jobs AS job SET state = 1, at = (SELECT {now}) + ttr, token = $4, attempt = attempt + 1
    FROM summed WHERE job.ctid = place AND before < $3
    RETURNING id, 0, summed.at, summed.token, attempt - 1, ttr, reason, header, body, job.at - ttr";

const HORIZON: &str = "SELECT {now},
    (SELECT at FROM queue_jobs WHERE topic = $1 AND state = 0 AND NOT {is_paused} ORDER BY at LIMIT 1),
    (SELECT at FROM queue_jobs WHERE topic = $1 AND state = 1 ORDER BY at LIMIT 1)";

/// A plain join may scan the whole topic for each call. A lateral one can only look each id up. But a row
/// that was changed while this waited for its lock is out of its sight, so then it lists each hit with a null.
const EDIT: &str = "WITH hit AS MATERIALIZED (
        SELECT edit.*, place FROM unnest($2::bytea[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[],
            $7::bigint[], $8::bigint[], $9::bigint[], $10::bigint[], $11::text[])
            AS edit(id, states, token, side, state, time, nows, ttrs, forgiven, reason),
        LATERAL (
            SELECT ctid AS place FROM queue_jobs AS job
            WHERE topic = $1 AND job.id = edit.id AND (1 << job.state) & states <> 0
                AND edit.token IN (0, job.token) AND side IN (0, CASE WHEN at > (SELECT {now}) THEN 1 ELSE -1 END)
            FOR UPDATE
        ) AS found
    ), removed AS (
        DELETE FROM queue_jobs AS job USING hit WHERE hit.state < 0 AND job.ctid = place RETURNING job.id, at
    ), moved AS (
        UPDATE queue_jobs AS job SET state = hit.state, at = time + nows * (SELECT {now}) + ttrs * ttr,
            attempt = greatest(0, attempt - forgiven), reason = coalesce(hit.reason, job.reason)
        FROM hit WHERE hit.state >= 0 AND job.ctid = place RETURNING job.id, at
    ), changed AS (SELECT * FROM removed UNION ALL SELECT * FROM moved)
    SELECT * FROM changed
    UNION ALL SELECT id, NULL FROM hit WHERE (SELECT count(*) FROM hit) > (SELECT count(*) FROM changed)";

const GET: &str = "SELECT job.*, {now} FROM unnest($2::bytea[]) AS wanted(id), LATERAL (
        SELECT id, state, at, token, attempt, ttr, reason, header, CASE WHEN $3 THEN body ELSE '' END
        FROM queue_jobs WHERE topic = $1 AND id = wanted.id LIMIT 1
    ) AS job";

pub(crate) struct Postgres {
    pool: Pool<PgConnection>,
    url: String,
}

type Statement<'q> = Query<'q, sqlx::Postgres, PgArguments>;

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Sql(error) if has_code(&error, DISK_FULL) => Self::Full("PostgreSQL's disk is full"),
            error => Self::other(error),
        }
    }
}

impl From<sqlx::Error> for Failure {
    fn from(error: sqlx::Error) -> Self {
        StoreError::from(error).into()
    }
}

fn has_code(error: &sqlx::Error, code: &str) -> bool {
    error.as_database_error().and_then(|error| error.code()).is_some_and(|own| own == code)
}

fn stored(row: &PgRow) -> Outcome<Stored> {
    Ok(Stored {
        id: row.try_get(0)?,
        state: State::from_number(row.try_get::<i32, _>(1)?.into()),
        at: row.try_get(2)?,
        token: row.try_get(3)?,
        attempt: row.try_get(4)?,
        ttr: row.try_get(5)?,
        reason: row.try_get(6)?,
        header: row.try_get(7)?,
        body: row.try_get(8)?,
    })
}

/// For each id, what the row that starts with it says.
fn by_id<'a, T>(
    ids: impl Iterator<Item = &'a [u8]>,
    rows: &[PgRow],
    read: impl Fn(&PgRow) -> sqlx::Result<T>,
) -> Outcome<Vec<Option<T>>> {
    let rows = rows.iter().map(|row| Ok((row.try_get(0)?, row))).collect::<Outcome<HashMap<&[u8], _>>>()?;
    Ok(ids.map(|id| rows.get(id).map(|row| read(row)).transpose()).collect::<Result<_, _>>()?)
}

impl Postgres {
    /// The database has its schema already.
    pub(crate) fn open(url: &str) -> Self {
        let own = url.to_owned();
        let pool = Pool::new(CONNECTIONS, move || {
            // Parsed each time, so that renewed certificate files are read.
            let target = own.parse::<PgConnectOptions>();
            Box::pin(async move {
                let mut connection = target?.disable_statement_logging().connect().await?;
                sqlx::raw_sql(SETUP).execute(&mut connection).await?;
                sqlx::raw_sql(END_WHEN_IDLE).execute(&mut connection).await?;
                Ok(connection)
            })
        });
        Self { pool, url: url.to_owned() }
    }

    /// Runs one statement, whose `$1` is `first`.
    async fn fetch(
        &self,
        sql: &str,
        first: &str,
        bind: impl Fn(Statement<'_>) -> Statement<'_>,
    ) -> Outcome<Vec<PgRow>> {
        let sql: Arc<str> =
            MACROS.iter().fold(sql.to_owned(), |sql, (name, text)| sql.replace(name, text)).into();
        let attempts = async |connection: &mut PgConnection| {
            loop {
                match bind(sqlx::query(AssertSqlSafe(sql.clone())).bind(first))
                    .fetch_all(&mut *connection)
                    .await
                {
                    Err(error) if has_code(&error, DEADLOCK) => {}
                    result => return Ok(result?),
                }
            }
        };
        Ok(self.pool.lend(WORK_TIME, attempts).await?)
    }

    async fn fetch_one(&self, sql: &str, first: &str) -> Outcome<PgRow> {
        Ok(self.fetch(sql, first, |query| query).await?.pop().ok_or(sqlx::Error::RowNotFound)?)
    }
}

#[tonic::async_trait]
impl Storage for Postgres {
    async fn topic(&self, name: &TopicName, create: bool) -> Outcome<Option<u32>> {
        if create {
            let sql = "INSERT INTO queue_topics SELECT $1, 0 WHERE (SELECT count(*) FROM queue_topics) < $2 ON CONFLICT DO NOTHING";
            self.fetch(sql, name, |query| query.bind(MAX_TOPICS)).await?;
        }
        Ok(self
            .fetch("SELECT FROM queue_topics WHERE name = $1", name, |query| query)
            .await?
            .pop()
            .map(|_| 1))
    }

    async fn topics(&self) -> Outcome<Vec<String>> {
        let rows = self.fetch("SELECT name FROM queue_topics WHERE name > $1", "", |query| query).await?;
        Ok(rows.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?)
    }

    async fn set_paused(&self, bucket: &Bucket, is_paused: bool) -> Outcome<()> {
        let sql = "UPDATE queue_topics SET paused = $2 WHERE name = $1";
        self.fetch(sql, &bucket.topic, |query| query.bind(i32::from(is_paused))).await.map(drop)
    }

    async fn insert(
        &self,
        bucket: &Bucket,
        jobs: Vec<Insertion>,
        replace: bool,
    ) -> Outcome<Vec<Option<Inserted>>> {
        let bytes = |field: fn(&Insertion) -> &[u8]| Vec::from_iter(jobs.iter().map(field));
        let numbers = |field: fn(&Insertion) -> i64| Vec::from_iter(jobs.iter().map(field));
        let rows = self.fetch(INSERT, &bucket.topic, |query| {
            let query = query.bind(replace).bind(bytes(|job| &job.id));
            let query = query.bind(numbers(|job| job.due.terms()[0])).bind(numbers(|job| job.due.terms()[1]));
            query.bind(numbers(|job| job.ttr)).bind(bytes(|job| &job.header)).bind(bytes(|job| &job.body))
        });
        let read = |row: &PgRow| Ok(Inserted { due: row.try_get(1)?, has_replaced: row.try_get(2)? });
        let rows = rows.await?;
        by_id(jobs.iter().map(|job| &*job.id), &rows, read)
    }

    async fn reserve(&self, bucket: &Bucket, demand: Demand) -> Outcome<Reservation> {
        let rows = self.fetch(RESERVE, &bucket.topic, |query| {
            query.bind(demand.jobs as i64).bind(demand.bytes as i64).bind(demand.token)
        });
        let rows = rows.await?;
        let mut jobs = rows.iter().map(stored).collect::<Outcome<Vec<_>>>()?;
        jobs.sort_unstable_by(|a, b| (a.at, &a.id).cmp(&(b.at, &b.id)));
        let Some(now) = rows.first().map(|row| row.try_get(9)).transpose()? else {
            let row = self.fetch_one(HORIZON, &bucket.topic).await?;
            return Ok(Reservation {
                jobs,
                now: row.try_get(0)?,
                next_due: row.try_get(1)?,
                next_lapse: row.try_get(2)?,
            });
        };
        // The jobs are reserved, so they go out whatever the second statement does.
        let row = self.fetch_one(HORIZON, &bucket.topic).await;
        let (next_due, next_lapse) =
            row.and_then(|row| Ok((row.try_get(1)?, row.try_get(2)?))).unwrap_or((Some(now), None));
        Ok(Reservation { jobs, now, next_due, next_lapse })
    }

    async fn edit(&self, bucket: &Bucket, edits: Vec<Edit>) -> Outcome<Vec<Option<Micros>>> {
        let (mut times, mut left) = (HashMap::<Vec<u8>, Micros>::default(), Vec::from_iter(&edits));
        while !left.is_empty() {
            let numbers = Vec::from_iter(left.iter().map(|edit| edit.numbers()));
            let rows = self.fetch(EDIT, &bucket.topic, |query| {
                let columns = (0..8).map(|column| Vec::from_iter(numbers.iter().map(|row| row[column])));
                let query =
                    columns.fold(query.bind(Vec::from_iter(left.iter().map(|edit| &*edit.id))), Query::bind);
                query.bind(Vec::from_iter(left.iter().map(|edit| edit.reason())))
            });
            let mut hits = HashSet::<Vec<u8>>::default();
            for row in rows.await? {
                match row.try_get(1)? {
                    Some(time) => drop(times.insert(row.try_get(0)?, time)),
                    None => drop(hits.insert(row.try_get(0)?)),
                }
            }
            left.retain(|edit| hits.contains(&*edit.id) && !times.contains_key(&*edit.id));
        }
        Ok(edits.iter().map(|edit| times.get(&*edit.id).copied()).collect())
    }

    async fn get(
        &self,
        bucket: &Bucket,
        ids: Vec<Vec<u8>>,
        with_bodies: bool,
    ) -> Outcome<(Micros, Vec<Stored>)> {
        let rows = self.fetch(GET, &bucket.topic, |query| query.bind(ids.clone()).bind(with_bodies)).await?;
        let now = rows.first().map_or(Ok(0), |row| row.try_get(9))?;
        Ok((now, rows.iter().map(stored).collect::<Outcome<_>>()?))
    }

    async fn scan(
        &self,
        bucket: &Bucket,
        state: State,
        after: Position,
        limit: usize,
    ) -> Outcome<Vec<Position>> {
        let range = "(at, id) > ($2, $3) AND at <= (SELECT {now}) ORDER BY at, id LIMIT $4";
        let sql =
            format!("SELECT at, id FROM queue_jobs WHERE topic = $1 AND state = {} AND {range}", state as u8);
        let rows = self
            .fetch(&sql, &bucket.topic, |query| query.bind(after.0).bind(after.1.clone()).bind(limit as i64))
            .await?;
        rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
    }

    async fn count(&self, bucket: &Bucket) -> Outcome<Counts> {
        let counts = ["0 AND at > (SELECT {now})", "0 AND at <= (SELECT {now})", "1", "2"]
            .map(|state| format!("(SELECT count(*) FROM queue_jobs WHERE topic = $1 AND state = {state})"));
        let row =
            self.fetch_one(&format!("SELECT {}, {IS_PAUSED}", counts.join(", ")), &bucket.topic).await?;
        let (delayed, ready, reserved, dead, is_paused) = sqlx::FromRow::from_row(&row)?;
        Ok(Counts { delayed, ready, reserved, dead, is_paused })
    }

    async fn list(&self, bucket: &Bucket, cursor: Vec<u8>) -> Outcome<Listing> {
        let sql = "SELECT id, length(body) FROM queue_jobs WHERE topic = $1 AND id > $2 ORDER BY id LIMIT $3";
        let rows =
            self.fetch(sql, &bucket.topic, |query| query.bind(cursor.clone()).bind(MAX_BATCH as i64)).await?;
        let jobs = rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get::<i32, _>(1)? as usize)));
        jobs.collect::<Outcome<_>>().map(Listing::in_order)
    }

    async fn put(&self, bucket: &Bucket, jobs: Vec<Stored>) -> Outcome<()> {
        let bytes = |field: fn(&Stored) -> &[u8]| Vec::from_iter(jobs.iter().map(field));
        let numbers = |field: fn(&Stored) -> i64| Vec::from_iter(jobs.iter().map(field));
        let rows = self.fetch(PUT, &bucket.topic, |query| {
            let query = query.bind(bytes(|job| &job.id)).bind(numbers(|job| job.state as i64));
            let query = query.bind(numbers(|job| job.at)).bind(numbers(|job| job.token));
            let query = query.bind(numbers(|job| job.attempt.into())).bind(numbers(|job| job.ttr));
            let query = query.bind(Vec::from_iter(jobs.iter().map(|job| &*job.reason)));
            query.bind(bytes(|job| &job.header)).bind(bytes(|job| &job.body))
        });
        rows.await.map(drop)
    }

    fn is_shared(&self) -> bool {
        true
    }

    async fn announce(&self, message: String) -> Outcome<()> {
        // It need not wait for the disk.
        let sql = "SELECT FROM set_config('synchronous_commit', 'off', true), pg_notify($1, $2)";
        self.fetch(sql, CHANNEL, |query| query.bind(message.clone())).await.map(drop)
    }

    async fn listen(&self, hear: &(dyn for<'a> Fn(&'a str) + Sync)) -> Outcome<()> {
        Ok(weft_store::listen(&self.url, CHANNEL, hear).await?)
    }
}

#[cfg(test)]
mod tests {
    use sqlx::Connection;

    use super::*;

    #[tokio::test]
    #[ignore = "needs PostgreSQL: run scripts/check servers"]
    async fn a_plan_made_for_an_empty_table_never_scans_a_whole_topic() {
        let url = std::env::var("WEFT_TEST_POSTGRES").expect("WEFT_TEST_POSTGRES must be a superuser's URL");
        let mut connection = PgConnection::connect(&url).await.unwrap();
        let mut run = async |sql: String| {
            let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut connection).await.unwrap();
            Vec::from_iter(rows.iter().map(|row| row.get::<String, _>(0))).join("\n")
        };
        let schema =
            include_str!("../../migrations/0001_jobs.sql").replace("CREATE TABLE", "CREATE TEMPORARY TABLE");
        run(format!("{schema}; {SETUP}")).await;
        run("VACUUM ANALYZE queue_jobs".into()).await;
        for (sql, parameters, way) in
            [(EDIT, 11, "(id = edit.id)"), (GET, 3, "(id = wanted.id)"), (RESERVE, 4, "queue_waiting")]
        {
            let sql = MACROS.iter().fold(sql.to_owned(), |sql, (name, text)| sql.replace(name, text));
            let nulls = vec!["NULL"; parameters].join(", ");
            let plan =
                run(format!("PREPARE one AS {sql}; EXPLAIN EXECUTE one({nulls}); DEALLOCATE one")).await;
            let scans_topic = plan.lines().any(|line| line.ends_with("Index Cond: (topic = $1)"));
            assert!(plan.contains(way) && !plan.contains("Seq Scan") && !scans_topic, "{plan}");
        }
    }
}
