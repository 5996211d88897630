//! Backups of a mesh that is being written to, and of large data.

use std::{
    cell::Cell,
    fs::File,
    io::{self, Read},
    process::Stdio,
};

use weft_proto::queue::FailRequest;

use super::support::*;

/// Several steps of a walk.
const JOBS: u32 = 3500;
const LARGE_JOBS: usize = 200;

fn noise(bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    fastrand::Rng::new().fill(&mut noise);
    noise
}

async fn nothing_is_missed_under_load(settings: &str) {
    let shelf = Shelf::new().await;
    let (source, target) = tokio::join!(shelf.mesh(settings), shelf.mesh(""));
    let (queue, config) = (source.client().queue(), source.config());
    for ids in Vec::from_iter(0..JOBS).chunks(500) {
        let jobs = ids.iter().map(|id| NewJob::text("mail", "hello").id(id.to_string()).retries(10_000));
        queue.push_all(jobs).await.unwrap();
    }

    let (is_done, rounds, published) = (Cell::new(false), Cell::new(0), Cell::new(0));
    let consume = async {
        while !is_done.get() {
            let receipts = receipts(&pop(&queue, "mail", 200, ms(0)).await.unwrap());
            let fail = FailRequest { receipts, delay: ms(0).try_into().ok(), ..FailRequest::default() };
            queue.service().fail(fail).await.unwrap();
            rounds.set(rounds.get() + 1);
        }
    };
    let publish = async {
        while !is_done.get() {
            published.set(config.publish("orders.yml", &format!("version: {}", published.get() + 1)).await);
        }
    };
    let back_up = async {
        for _ in 0..3 {
            let before = (rounds.get(), published.get());
            eventually("both write", async || rounds.get() > before.0 && published.get() > before.1).await;
            let acknowledged = published.get();
            shelf.back_up(&source).await;
            shelf.restore(&target, &["--replace"]).await.success();
            assert_eq!(counts(&target.client().queue(), "mail").await.unwrap().iter().sum::<u32>(), JOBS);
            // The ledger has the current version and a table the history, and they are of one moment.
            let current = target.config().get("orders").await;
            assert_eq!(target.ok("config show orders.yml").await.replace(": ", "="), current);
            assert!(current["version=".len()..].parse::<u32>().unwrap() >= acknowledged);
        }
        is_done.set(true);
    };
    tokio::join!(consume, publish, back_up);
}

#[tokio::test]
async fn nothing_is_missed_under_load_in_sqlite() {
    nothing_is_missed_under_load("").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn nothing_is_missed_under_load_in_postgres() {
    nothing_is_missed_under_load(&Postgres::create().await.settings()).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/check servers"]
async fn nothing_is_missed_under_load_in_redis() {
    nothing_is_missed_under_load(&jobs_in(&Server::redis().await, 2)).await;
}

/// The history is more than all buffers hold, so the snapshot stays open for as long as the pause.
async fn a_reader_that_stops_holds_up_no_write(settings: &str, pause: Duration) {
    let shelf = Shelf::new().await;
    let (source, target) = tokio::join!(shelf.mesh(settings), shelf.mesh(""));
    let config = source.config();
    for _ in 0..20 {
        config.publish("large.txt", &hex::encode(noise(500_000))).await;
    }
    let mut backup =
        source.command(&["backup", "-"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (mut output, mut file) = (backup.stdout.take().unwrap(), File::create(&shelf.backup).unwrap());
    io::copy(&mut output.by_ref().take(100_000), &mut file).unwrap();

    let stopped = Instant::now();
    while config.publish("large.txt", &format!("{:?}", stopped.elapsed())).await < 25
        || stopped.elapsed() < pause
    {
        sleep(ms(20)).await;
    }
    io::copy(&mut output, &mut file).unwrap();
    assert!(backup.wait().unwrap().success());
    assert_has(&shelf.restore(&target, &[]).await.success(), &["1 document, 20 versions"]);
    let last = "config show large.txt --version 20";
    assert!(target.ok(last).await == source.ok(last).await);
}

#[tokio::test]
async fn a_reader_that_stops_holds_up_no_write_in_sqlite() {
    a_reader_that_stops_holds_up_no_write("", Duration::ZERO).await;
}

/// It stops for longer than an ordinary session may sit in a transaction.
#[tokio::test]
#[ignore = "needs PostgreSQL: run scripts/check servers"]
async fn a_reader_that_stops_holds_up_no_write_in_postgres() {
    a_reader_that_stops_holds_up_no_write(&Postgres::create().await.settings(), secs(6)).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_largest_bodies_move_in_less_memory_than_they_take() {
    let (shelf, body) = (Shelf::new().await, noise(1 << 20));
    let (mut source, target) = tokio::join!(shelf.mesh(""), shelf.mesh(""));
    for n in 0..LARGE_JOBS {
        source.client().queue().push(NewJob::bytes("large", body.clone()).id(n.to_string())).await.unwrap();
    }
    source.restart().await;
    let idle = [&source, &target].map(|weft| weft.process.peak_memory());
    for (weft, command) in [(&source, "backup"), (&target, "restore")] {
        let mut process = weft.spawn(&[command, &shelf.backup]);
        within(5 * PATIENCE, command, async || !process.is_running()).await;
        assert_has(&process.exit().await.success(), &["200 jobs"]);
    }
    for (weft, idle) in [&source, &target].into_iter().zip(idle) {
        let growth = weft.process.peak_memory() - idle;
        assert!(growth < LARGE_JOBS * 3 / 4, "{growth} MiB");
    }
    assert!(target.job("large", "199").await == source.job("large", "199").await);
}
