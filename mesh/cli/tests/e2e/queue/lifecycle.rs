//! Stops, restarts, metrics and the example.

use std::{path::Path, process::Command};

use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use weft_client::queue::{Delivery, NewJob, PushOutcome};
use weft_proto::queue::{ConsumeRequest, FailRequest, FinishRequest};

use super::{counts, pop, receipts};
use crate::support::*;

#[tokio::test]
async fn no_waiting_consumer_holds_up_a_shutdown() {
    let mut weft = Weft::up("shutdown: {deadline: 10m}").await;
    let (queue, mut streams) = (weft.client().queue(), Vec::new());
    // A worker whose handlers are all busy asks for nothing.
    for count in [0, 1] {
        let first = ConsumeRequest { topic: "mail".into(), count, ..Default::default() };
        let requests = tokio_stream::once(first).chain(tokio_stream::pending());
        streams.push(queue.service().consume(requests).await.unwrap().into_inner());
    }
    let stopping = async {
        // It follows the Pop on their connection.
        counts(&queue, "mail").await.unwrap();
        weft.process.signal(SIGTERM);
        weft.process.exit().await.success();
    };
    let (popped, ()) = tokio::join!(biased; pop(&queue, "mail", 1, secs(600)), stopping);
    assert_eq!(error_kind(popped), ErrorKind::NotReady);
    for mut stream in streams {
        assert_eq!(ErrorKind::of(&stream.message().await.unwrap_err()), Some(ErrorKind::NotReady));
    }
}

#[tokio::test]
async fn a_worker_and_a_producer_outlast_a_restart() {
    let mut weft = Weft::up("").await;
    let (queue, (seen, mut handled)) = (weft.client().queue(), mpsc::unbounded_channel());
    let handler = move |job: Delivery<u32>| std::future::ready(seen.send(job.body).map_err(Into::into));
    let script = async {
        for (number, signal) in [(1, SIGKILL), (2, SIGTERM), (3, SIGKILL)] {
            weft.process.signal(signal);
            weft.process.exit().await;
            weft.kill();
            let (pushed, ()) =
                tokio::join!(queue.push(NewJob::json("mail", &number).unwrap()), weft.restart());
            assert_eq!(pushed.unwrap().outcome(), PushOutcome::Created);
            assert_eq!(soon(handled.recv()).await, Some(number));
            eventually("it is finished", async || counts(&queue, "mail").await.unwrap() == [0; 4]).await;
        }
    };
    queue.worker().concurrency(1).handle("mail", handler).run(script).await.unwrap();
    assert_eq!(handled.recv().await, None);
}

#[tokio::test]
async fn a_request_past_4_mib_is_refused_with_its_cause() {
    let weft = Weft::up("").await;
    let (queue, job) = (weft.client().queue(), NewJob::bytes("mail", vec![0; 1 << 20]));
    let status = soon(queue.push_all(vec![job.clone(); 5])).await.unwrap_err();
    assert_has(status.message(), &["4194304 bytes"]);
    queue.push_all(vec![job; 3]).await.unwrap();
    assert_eq!(counts(&queue, "mail").await.unwrap(), [0, 3, 0, 0]);
}

#[tokio::test]
async fn metrics_count_what_happens_to_jobs() {
    let weft = Weft::up("").await;
    let queue = weft.client().queue();
    queue
        .push_all([1, 1, 2, 3, 4, 5, 6, 7].map(|id| NewJob::text("mail", "").id(id.to_string())))
        .await
        .unwrap();
    let (jobs, mut api) = (pop(&queue, "mail", 6, ms(0)).await.unwrap(), queue.service());
    for _ in 0..2 {
        api.finish(FinishRequest { receipts: receipts(&jobs[..3]) }).await.unwrap();
        for (index, give_up) in [(3, false), (4, true)] {
            let receipts = receipts(&jobs[index..=index]);
            api.fail(FailRequest { receipts, give_up, ..Default::default() }).await.unwrap();
        }
    }
    for (event, count) in
        [("pushed", 7.0), ("delivered", 6.0), ("finished", 3.0), ("failed", 2.0), ("died", 1.0)]
    {
        assert_eq!(
            weft.metric(&format!("weft_queue_jobs_total{{event=\"{event}\"}}")).await,
            count,
            "{event}"
        );
    }
    assert_eq!(weft.metric("weft_queue_lateness_seconds_count").await, 6.0);
}

#[tokio::test]
async fn the_example_cancels_the_orders_that_are_not_paid() {
    let example = Path::new(env!("CARGO_BIN_EXE_weft")).with_file_name("examples").join("queue");
    assert!(example.exists(), "run `cargo build --examples`, or a plain `cargo test`");
    let output = Process::spawn(&mut Command::new(example)).exit().await.success();
    let mut lines = Vec::from_iter(output.lines());
    lines.sort_unstable();
    assert_eq!(lines, ["order 1 is cancelled", "order 2 is paid", "order 3 is cancelled"]);
}
