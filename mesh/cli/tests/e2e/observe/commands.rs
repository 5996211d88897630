//! `weft status`, `--json` and completions.

use super::*;
use crate::unstable::*;

#[tokio::test]
async fn status_says_that_all_is_well_and_then_what_is_wrong() {
    let rig = Rig::start("breaker: {min_calls: 1, open_for: 60s}").await;
    let status = async || rig.weft.run(&["status"]).await.success();
    eventually("the process shows", async || status().await.contains("gateway, discovery")).await;
    assert_has(&status().await, &["Nothing is wrong.", "weft register NAME"]);

    rig.weft.join(unchecked("orders", "one")).await;
    rig.weft.run(&["services", "disable", "orders", "one", "--reason", "repairs"]).await.success();
    rig.backend.will(&[DOWN]);
    rig.expect(GET, 1, "Unavailable").await;
    eventually("the breaker shows", async || status().await.contains("breaker of /shop.Orders/Get is open"))
        .await;
    assert_has(
        &status().await,
        &[
            "0 of 1 instances",
            "out of service: repairs",
            "the service answered unavailable",
            "1 of 1 calls failed",
        ],
    );
    assert_eq!(
        objects(&rig.weft.run(&["status", "--json"]).await.success())[0]["problems"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

#[tokio::test]
async fn a_refused_settings_file_is_a_problem_until_it_is_mended() {
    let mut weft = Weft::up("").await;
    // Only then does the file name the ports that it was started with.
    weft.restart().await;
    for (yaml, expected) in [("gatewai: {}", "gatewai"), ("zone: west", "needs a restart"), ("", "[]")] {
        weft.rewrite(yaml);
        let problems =
            async || objects(&weft.run(&["status", "--json"]).await.success())[0]["problems"].to_string();
        eventually(expected, async || problems().await.contains(expected)).await;
    }
}

#[tokio::test]
async fn a_command_that_may_have_missed_its_aim_says_so() {
    let weft = Weft::up("").await;
    for (command, note) in [
        ("breakers open ordres --method a.B/C", "no service ordres is registered"),
        ("breakers auto ordres", "still forced open for /a.B/C"),
        ("queue pause mial", "nothing has been pushed"),
        ("queue purge mial 7", "no such job is dead"),
        ("config get ordres", "no source has config"),
    ] {
        assert_has(&weft.run(&Vec::from_iter(command.split(' '))).await.stderr, &[note]);
    }
}

#[tokio::test]
async fn status_shows_the_roles_that_run_and_does_not_guess_without_rights() {
    let only_queue = Setup::new("").args(&["--only", "queue"]).start().await;
    assert_has(&only_queue.run(&["status"]).await.success(), &["0 topics", "services  not shown here"]);

    let weft = Weft::guarded().await;
    let reader = weft.run(&["tokens", "create", "spy", "--kind", "reader"]).await.success();
    let refused =
        Process::spawn(weft.command(&["status", "--json"]).env("WEFT_TOKEN", reader.trim())).exit().await;
    let error = objects(&refused.failure()).remove(0);
    assert_eq!(error["code"], "A0301");
    assert_has(error["error"].as_str().unwrap(), &["WEFT_TOKEN"]);
}

#[tokio::test]
async fn with_json_every_command_prints_one_value() {
    let (weft, folder) = (Weft::up("").await, tempfile::tempdir().unwrap());
    std::fs::write(folder.path().join("orders.yml"), "size: 20\n").unwrap();
    std::fs::write(folder.path().join("weft.yaml"), "").unwrap();
    weft.join(unchecked("orders", "one")).await;
    event(&weft, "started").await;
    for (command, pointer, expected) in [
        ("check", "/message", "weft.yaml is valid."),
        ("services", "/0/name", "orders"),
        ("services orders", "/0/status", "INSTANCE_STATUS_SERVING"),
        ("services disable orders one", "/message", "one of orders is out of service."),
        ("routes /a.B/C", "/notes/0", ""),
        ("breakers open orders", "/message", "The breaker of orders is open."),
        ("breakers", "/0/state", "FORCED_STATE_OPEN"),
        ("events started", "/0/level", "EVENT_LEVEL_INFO"),
        ("config publish orders.yml", "/name", "orders.yml"),
        ("config list", "/0/author", "(local)"),
        ("config history orders.yml", "/0/name", "orders.yml"),
        ("config show orders.yml", "/content", "size: 20\n"),
        ("config diff orders.yml", "/diff", "+size: 20"),
        ("config get orders", "/size", "20"),
        ("config get orders size", "/value", "20"),
        ("config get orders --origins", "/origins/size/file", "orders.yml"),
        ("config encrypt orders x", "/ciphertext", "{cipher}"),
        ("config status", "/sources/0/name", "published"),
        ("keys add", "/id", ""),
        ("keys", "/0/state", "active"),
        ("queue push mail hi --id 7", "/outcome", "PUSH_OUTCOME_CREATED"),
        ("queue get mail 7", "/body", "hi"),
        ("queue stats", "/0/oldestDueId", "7"),
        ("users create alice", "/password", ""),
        ("users list", "/0/username", "alice"),
        ("tokens create ci", "/secret", "weft_"),
        ("tokens list", "/0/kind", "TOKEN_KIND_SERVICE"),
        ("backup copy.weft", "/file", "copy.weft"),
        ("protos out", "/message", "Wrote"),
    ] {
        let arguments = Vec::from_iter(command.split(' ').chain(["--json"]));
        let printed =
            objects(&Process::spawn(weft.command(&arguments).current_dir(&folder)).exit().await.success());
        let found = printed[0].pointer(pointer).and_then(Value::as_str);
        assert!(
            printed.len() == 1 && found.is_some_and(|found| found.contains(expected)),
            "{command}: {printed:?}"
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_is_lost_fails_the_command_unless_its_reader_has_gone() {
    let run =
        |output: std::process::Stdio| weft_command(&["completions", "bash"]).stdout(output).output().unwrap();
    let full = run(std::fs::File::options().write(true).open("/dev/full").unwrap().into());
    assert_eq!(full.status.code(), Some(1));
    assert_has(&String::from_utf8_lossy(&full.stderr), &["cannot write to standard output"]);

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert!(run(writer.into()).status.success());
}

#[tokio::test]
async fn bash_completes_commands_and_options() {
    let script = Process::spawn(&mut weft_command(&["completions", "bash"])).exit().await.success();
    let folder = tempfile::tempdir().unwrap();
    let asking =
        r#"COMP_WORDS=(weft queue requ); COMP_CWORD=2; _weft weft requ queue; echo "${COMPREPLY[@]}""#;
    std::fs::write(folder.path().join("try"), format!("{script}\n{asking}")).unwrap();
    let completed =
        Process::spawn(std::process::Command::new("bash").arg(folder.path().join("try"))).exit().await;
    assert_eq!(completed.success(), "requeue\n");
}
