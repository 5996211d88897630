//! `weft queue`.

use std::{fs, process::Command};

use serde_json::{Value, json};

use super::counts;
use crate::support::*;

async fn jobs(weft: &Weft, words: &str) -> Vec<Value> {
    weft.queue_command(words).await.success().lines().map(|line| line.parse().unwrap()).collect()
}

/// A table's rows, with one space between the cells.
async fn rows(weft: &Weft, words: &str) -> Vec<String> {
    let table = weft.queue_command(words).await.success();
    table.lines().map(|row| Vec::from_iter(row.split_whitespace()).join(" ")).collect()
}

#[tokio::test]
async fn a_job_is_pushed_shown_popped_and_finished() {
    let weft = Weft::up("").await;
    let pushed = weft.queue_command("push mail hello --id a --at 2001-02-03T04:05:06Z").await;
    assert_eq!(pushed.success(), "a\n");
    let due = "2001-02-03T04:05:06Z";
    let ready =
        json!({"topic": "mail", "id": "a", "body": "hello", "state": "ready", "attempt": 0, "dueTime": due});
    assert_eq!(jobs(&weft, "get mail a").await, [ready]);

    let job = jobs(&weft, "pop mail").await.remove(0);
    assert_eq!(
        [&job["body"], &job["state"], &job["attempt"]],
        [&json!("hello"), &json!("reserved"), &json!(1)]
    );
    let finish = format!("finish {}", job["receipt"].as_str().unwrap());
    weft.queue_command(&finish).await.success();
    assert_has(&weft.queue_command(&finish).await.failure(), &["over already: mail:"]);
    assert_has(&weft.queue_command("get mail a").await.failure(), &["mail has no job with this id"]);
    assert_eq!(weft.queue_command("pop mail").await.success(), "");
}

#[tokio::test]
async fn pop_waits_takes_a_count_and_can_finish() {
    let weft = Weft::up("").await;
    let id = weft.queue_command("push mail --delay 300ms").await.success();
    assert_eq!(jobs(&weft, "pop mail --wait 15s --finish").await[0]["id"], id.trim());
    for _ in 0..3 {
        weft.queue_command("push mail").await.success();
    }
    assert_eq!(jobs(&weft, "pop mail --count 2 --finish").await.len(), 2);
    assert_eq!(counts(&weft.client().queue(), "mail").await.unwrap(), [0, 1, 0, 0]);
}

#[tokio::test]
async fn push_reads_text_or_bytes_from_its_input() {
    let (weft, file) = (Weft::up("").await, tempfile::NamedTempFile::new().unwrap());
    let push = |input: &[u8]| {
        fs::write(&file, input).unwrap();
        Command::output(weft.command(&["queue", "push", "mail", "-"]).stdin(file.reopen().unwrap())).unwrap()
    };
    for (input, key, shown) in [("你好\n".as_bytes(), "body", "你好\n"), (&[0, 255], "data", "AP8=")] {
        assert!(push(input).status.success());
        assert_eq!(jobs(&weft, "pop mail").await[0][key], shown);
    }
    let refused = push(&vec![b'x'; 5 << 20]);
    assert_has(&String::from_utf8_lossy(&refused.stderr), &["body: at most 1 MiB"]);
    assert_eq!(refused.status.code(), Some(1));
}

#[tokio::test]
async fn push_reports_a_live_id_and_replaces_it_only_on_request() {
    let weft = Weft::up("").await;
    weft.queue_command("push mail one --id a").await.success();
    let again = weft.queue_command("push mail two --id a").await;
    assert_has(&again.stderr, &["nothing changed", "--replace"]);
    assert_eq!((again.success(), &jobs(&weft, "get mail a").await[0]["body"]), ("a\n".into(), &json!("one")));
    weft.queue_command("push mail three --id a --replace").await.success();
    assert_eq!(jobs(&weft, "get mail a").await[0]["body"], "three");
}

#[tokio::test]
async fn bad_arguments_are_refused_with_their_cause() {
    let weft = Weft::up("").await;
    for (words, code, cause) in [
        ("push a/b", 1, "is not a name"),
        ("push mail --ttr 1ms", 1, "ttr: from 10 ms to 7 days"),
        ("push mail --delay 4000d", 1, "at most ten years"),
        ("push mail --at 2999-01-01T00:00:00Z", 1, "due_time: at most ten years ahead"),
        ("push mail --delay -5s", 2, "--delay"),
        ("push mail --at tomorrow", 2, "--at"),
        ("push mail --replace", 2, "--id"),
        ("pop mail --count 1001", 1, "count: from 1 to 1,000"),
        ("finish nonsense", 1, "not the receipt of a delivery"),
        ("purge mail", 2, "IDS"),
    ] {
        let output = weft.queue_command(words).await;
        assert_eq!(output.code, Some(code), "{words}: {output:?}");
        assert_has(&output.stderr, &[cause]);
    }
    assert_eq!(rows(&weft, "stats").await.len(), 1);
}

#[tokio::test]
async fn cancel_needs_force_for_a_job_that_is_held() {
    let weft = Weft::up("").await;
    for words in ["push mail --id held", "pop mail", "push mail --id later --delay 30m"] {
        weft.queue_command(words).await.success();
    }
    assert_eq!(weft.queue_command("cancel mail later").await.success(), "Cancelled.\n");
    assert_has(&weft.queue_command("cancel mail later").await.failure(), &["no job with this id"]);
    assert_has(&weft.queue_command("cancel mail held").await.failure(), &["a consumer holds the job"]);
    assert_eq!(weft.queue_command("cancel mail held --force").await.success(), "Cancelled.\n");
}

#[tokio::test]
async fn stats_show_each_topic_and_whether_it_is_paused() {
    let weft = Weft::up("").await;
    for words in ["push mail --id a --at 2001-02-03T04:05:06Z", "push bills --delay 1h"] {
        weft.queue_command(words).await.success();
    }
    assert_eq!(weft.queue_command("pause mail").await.success(), "Paused mail.\n");
    let (head, mail) = (
        "TOPIC DELAYED READY RESERVED DEAD OLDEST DUE AND ITS ID STATE",
        "mail 0 1 0 0 2001-02-03T04:05:06Z a",
    );
    assert_eq!(rows(&weft, "stats").await, [head, "bills 1 0 0 0", &format!("{mail} paused")]);
    assert_eq!(weft.queue_command("pop mail").await.success(), "");
    assert_eq!(weft.queue_command("resume mail").await.success(), "Resumed mail.\n");
    assert_eq!(rows(&weft, "stats mail").await, [head, mail]);
}

#[tokio::test]
async fn dead_jobs_are_listed_requeued_and_purged() {
    let weft = Weft::up("").await;
    let queue = weft.client().queue();
    for id in ["a", "b", "c", "d"] {
        weft.queue_command(&format!("push mail --id {id} --ttr 10ms --retries 0")).await.success();
    }
    let let_die = async || {
        weft.queue_command("pop mail --count 4").await.success();
        eventually("they are dead", async || counts(&queue, "mail").await.unwrap() == [0, 0, 0, 4]).await;
    };
    let_die().await;
    let dead = rows(&weft, "dead mail").await;
    assert_eq!((&*dead[0], dead.len()), ("ID DIED ATTEMPTS REASON", 5));
    assert!(dead[1].starts_with("a 2") && dead[1].ends_with("Z 1 its ttr ran out"), "{dead:?}");
    assert_has(&weft.queue_command("push mail --id a").await.failure(), &["a dead job has this id"]);

    assert_eq!(weft.queue_command("requeue mail a unknown").await.success(), "Requeued 1.\n");
    assert_eq!(weft.queue_command("requeue mail --all").await.success(), "Requeued 3.\n");
    let_die().await;
    assert_eq!(weft.queue_command("purge mail a b").await.success(), "Purged 2.\n");
    assert_eq!(weft.queue_command("purge mail --all").await.success(), "Purged 2.\n");
    assert_eq!(counts(&queue, "mail").await.unwrap(), [0; 4]);
}
