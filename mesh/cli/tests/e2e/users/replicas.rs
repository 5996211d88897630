//! Two replicas on PostgreSQL, with and without Redis.

use sqlx::AssertSqlSafe;

use super::{
    guesses::{THREE_BY_ACCOUNT, guess_wrong},
    names::one_of_200_spellings_wins,
    revocation::ends_everywhere,
    secrets::{assert_keeps, handle_secrets},
    support::*,
};
use crate::{config::support::Folder, shared_quotas::Redis};

struct Pair {
    wefts: [Weft; 2],
    backend: Backend,
    database: Postgres,
    _keys: Folder,
}

impl Pair {
    async fn start(redis: Option<&Redis>, more: &str) -> Self {
        let (backend, database, keys) = (Backend::start("a"), Postgres::create().await, Folder::with(&[]));
        let file = keys.name("keys.json");
        Process::spawn(&mut weft_command(&["keys", "--file", &file, "add"])).exit().await.success();
        let redis =
            redis.map(|redis| format!("redis: redis://{}\n", redis.port.address())).unwrap_or_default();
        let yaml = format!(
            "{}{}keys: {file:?}\n{redis}{more}",
            route_to(&backend, "auth: user"),
            database.settings()
        );
        let wefts: [Weft; 2] = tokio::join!(Weft::up(&yaml), Weft::up(&yaml)).into();
        join_all(wefts.iter().map(Weft::uses_filter)).await;
        Self { wefts, backend, database, _keys: keys }
    }

    async fn assert_taken(&self, name: &str) {
        for weft in &self.wefts {
            assert!(!weft.visitor().is_free(name).await.unwrap(), "{name}");
        }
    }
}

async fn filter_key(redis: &Redis) -> String {
    redis.ask("KEYS weft:v1:user:names:*").await.lines().nth(2).unwrap().to_owned()
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Redis: run scripts/check servers"]
async fn a_name_goes_to_one_caller_and_is_taken_on_the_other_replica_at_once() {
    for redis in [None, Some(&Redis::start().await)] {
        let pair = Pair::start(redis, "").await;
        one_of_200_spellings_wins(&pair.wefts).await;
        for (weft, name) in pair.wefts.iter().cycle().zip(["bo", "cy", "di", "ed"]) {
            weft.visitor().register(registration(name)).await.unwrap();
            pair.assert_taken(name).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Redis: run scripts/check servers"]
async fn guesses_are_counted_together_and_right_logins_in_parallel_all_pass() {
    for redis in [None, Some(&Redis::start().await)] {
        let pair = Pair::start(redis, THREE_BY_ACCOUNT).await;
        let [one, two] = pair.wefts.each_ref().map(Weft::visitor);
        one.register(registration("alice")).await.unwrap();
        let logins = [&one, &two].repeat(8).into_iter().map(|visitor| visitor.try_log_in("alice", PASSWORD));
        assert_eq!(tally(join_all(logins).await), [("OK", 16)].into());
        guess_wrong(&one, "alice", 2).await;
        guess_wrong(&two, "alice", 1).await;
        for visitor in [one, two] {
            assert_eq!(error_kind(visitor.try_log_in("alice", PASSWORD).await), ErrorKind::OverQuota);
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Redis: run scripts/check servers"]
async fn a_revocation_reaches_the_other_replicas_gateway() {
    for redis in [None, Some(&Redis::start().await)] {
        let Pair { wefts: [one, two], backend, .. } = &Pair::start(redis, "").await;
        let alice = one.visitor().join("alice").await;
        ends_everywhere(backend, [one, two], &alice, alice.via(two.gateway).log_out(false)).await;
        let disable = async { one.users("disable alice").await.success() };
        ends_everywhere(backend, [one, two], &two.visitor().log_in("alice").await, disable).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Redis: run scripts/check servers"]
async fn a_filter_that_is_lost_or_stale_is_bypassed_and_rebuilt() {
    let redis = Redis::start().await;
    let pair = Pair::start(Some(&redis), "").await;
    let key = filter_key(&redis).await;
    assert_has(&redis.ask(&format!("COPY {key} old")).await, &[":1"]);
    pair.wefts[0].visitor().register(registration("alice")).await.unwrap();
    for damage in [format!("DEL {key}"), format!("COPY old {key} REPLACE")] {
        assert_has(&redis.ask(&damage).await, &[":1"]);
        pair.assert_taken("alice").await;
        join_all(pair.wefts.iter().map(Weft::uses_filter)).await;
        pair.assert_taken("alice").await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Redis: run scripts/check servers"]
async fn redis_shares_the_quotas_and_while_it_is_away_all_goes_on() {
    let mut redis = Redis::start().await;
    let pair = Pair::start(Some(&redis), "user: {quotas: {sign_ups: {limit: 1, per: 1h}}}").await;
    let [one, two] = pair.wefts.each_ref().map(Weft::visitor);
    one.register(registration("alice")).await.unwrap();
    assert_eq!(error_kind(two.register(registration("bob")).await), ErrorKind::OverQuota);

    redis.process.kill();
    assert!(two.is_free("bob").await.unwrap());
    assert_eq!(two.join("bob").await.seen_as().await.unwrap(), "x-weft-user=bob");
    assert_eq!(error_kind(two.register(registration("cy")).await), ErrorKind::OverQuota);
    pair.assert_taken("bob").await;

    redis.restart().await;
    join_all(pair.wefts.iter().map(Weft::uses_filter)).await;
    pair.assert_taken("alice").await;
    pair.assert_taken("bob").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Redis: run scripts/check servers"]
async fn no_password_token_mail_or_phone_is_in_postgres_or_redis() {
    let redis = Redis::start().await;
    let pair = Pair::start(Some(&redis), "").await;
    let secrets = handle_secrets(&pair.wefts[0]).await;
    let other = pair.wefts[1].visitor().try_log_in("findable", "battery staple").await.unwrap();
    assert_eq!(other.get("").await.unwrap().phone, PHONE);

    let (mut connection, mut rows) = (pair.database.connect().await, Vec::<String>::new());
    let tables = "SELECT format('%I.%I', schemaname, relname) FROM pg_stat_user_tables";
    for table in sqlx::query_scalar::<_, String>(tables).fetch_all(&mut connection).await.unwrap() {
        let all = sqlx::query_scalar::<_, String>(AssertSqlSafe(format!("SELECT t::text FROM {table} t")));
        rows.extend(all.fetch_all(&mut connection).await.unwrap());
    }
    assert_has(&rows.concat(), &["findable", "$argon2id$"]);
    assert_keeps("database", &rows.concat(), &secrets);

    let dump = "local all = {} for _, key in ipairs(redis.call('KEYS', '*')) do \
        table.insert(all, {key, redis.call('TYPE', key).ok == 'string' and redis.call('GET', key) or redis.call('DUMP', key)}) \
        end return all";
    let held = redis.ask(&format!("EVAL \"{dump}\" 0")).await;
    assert!(held.contains("weft:v1:user:sign_ups"));
    assert_keeps("cache", &held, &secrets);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn without_keys_there_are_users_but_no_mails_or_phones() {
    let weft = Weft::up(&Postgres::create().await.settings()).await;
    assert_eq!(error_kind(weft.visitor().register(with_contacts("alice")).await), ErrorKind::CannotDecrypt);
    let (alice, named) =
        (weft.visitor().join("alice").await, api::User { display_name: "Al".into(), ..Default::default() });
    assert_eq!(alice.update(named, &["*"]).await.unwrap().display_name, "Al");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn only_the_first_start_sets_the_count_of_partitions() {
    let database = Postgres::create().await;
    for count in [4, 8] {
        let _weft = Weft::up(&format!("{}user: {{partitions: {count}}}", database.settings())).await;
        let tables =
            sqlx::query_scalar::<_, i64>("SELECT count(*) FROM pg_tables WHERE tablename ~ '^users_[0-9]+$'");
        assert_eq!(tables.fetch_one(&mut database.connect().await).await.unwrap(), 4);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL, and takes a minute: run scripts/check servers"]
async fn a_cut_off_replica_honours_logins_for_a_minute_in_which_another_sweeps() {
    let (backend, database) = (Backend::start("a"), Postgres::create().await);
    let (relayed, relay) = database.relayed().await;
    let route = route_to(&backend, "auth: user");
    let cut_off = Weft::up(&format!("{route}{}", relayed.settings())).await;
    let (_sweeper, mut connection) = (Weft::up(&database.settings()).await, database.connect().await);
    let over =
        "INSERT INTO user_logins VALUES ('over', 'bob', 0); INSERT INTO user_guesses VALUES ('over', 1, 0)";
    sqlx::raw_sql(over).execute(&mut connection).await.unwrap();
    let alice = cut_off.visitor().join("alice").await;
    let chat = Chat::open(&mut alice.echo()).await;

    relay.pause();
    let started = Instant::now();
    while started.elapsed() < secs(57) {
        alice.seen_as().await.unwrap();
        sleep(ms(500)).await;
    }
    assert_eq!(chat.error().await, ErrorKind::BackendFailed);
    // The last try to verify the login takes 5 s.
    assert!(started.elapsed() < secs(68), "{:?}", started.elapsed());
    relay.resume();
    eventually("the login works again", async || alice.seen_as().await.is_ok()).await;

    let left = "SELECT username FROM user_logins UNION ALL SELECT subject FROM user_guesses";
    assert_eq!(sqlx::query_scalar::<_, String>(left).fetch_all(&mut connection).await.unwrap(), ["alice"]);
}
