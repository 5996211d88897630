//! The log and the access log.

use std::fs;

use serde_json::json;

use super::*;
use crate::unstable::*;

fn logged_to(destination: &str, backend: &Unstable) -> String {
    let route = format!(
        "{{name: shop, match: /shop.Orders/*, addresses: ['{}'], retry: {{idempotent: true}}}}",
        backend.address
    );
    format!("gateway: {{access_log: '{destination}', routes: [{route}]}}")
}

#[tokio::test]
async fn a_line_within_a_call_has_its_ids_and_users_text_stays_text() {
    let weft = Setup::new("").env("WEFT_LOG_FORMAT", " JSON").admin_token().start().await;
    let name = "a\"b\\ c";
    weft.join(unchecked("orders", name)).await;
    let request = SetOutOfServiceRequest {
        service: "orders".into(),
        id: name.into(),
        out_of_service: true,
        reason: "ill".into(),
    };
    let mut request = tonic::Request::new(request);
    for (name, value) in [("x-request-id", "r-7"), PARENT] {
        request.metadata_mut().insert(name, value.parse().unwrap());
    }
    weft.discovery().set_out_of_service(request).await.unwrap();

    weft.process.logs("changed an instance").await;
    let mut line = objects(&weft.process.log()).pop().unwrap();
    assert!(
        line.as_object_mut()
            .unwrap()
            .remove("time")
            .unwrap()
            .as_str()
            .unwrap()
            .parse::<prost_types::Timestamp>()
            .is_ok()
    );
    let expected = json!({
        "level": "info", "message": "an operator changed an instance", "service": "orders", "id": name,
        "out_of_service": true, "reason": "ill", "by": "root", "request_id": "r-7", "trace_id": TRACE,
    });
    assert_eq!(line, expected);
}

#[tokio::test]
async fn the_access_log_has_each_call_once_without_its_query_and_is_whole_at_the_exit() {
    let (folder, backend) = (tempfile::tempdir().unwrap(), Unstable::start().await);
    let file = folder.path().join("access.log");
    let mut weft =
        Setup::new(&logged_to(file.to_str().unwrap(), &backend)).env("WEFT_LOG_FORMAT", "json").start().await;
    let caller = RawCaller::connect(weft.gateway).await;
    backend.will(&[DOWN, Act::Answer, Act::Hang]);
    caller.call(GET, &[("x-request-id", "r-1"), PARENT], &hello()).await;
    http_get(weft.gateway, "/nowhere?token=hunter2", &[]).await;
    let left = caller.send(PLACE, &[], &hello()).await;
    backend.sees_calls(3).await;
    drop(left);
    backend.sees_cancellations(1).await;
    weft.process.signal(SIGTERM);
    weft.process.exit().await.success();

    let lines = objects(&fs::read_to_string(file).unwrap());
    let outline = |line: &Value| {
        Value::from_iter(
            ["path", "route", "code", "error", "status", "attempts"].map(|key| line[key].clone()),
        )
    };
    let expected = json!([
        [GET, "shop", "ok", null, null, 2],
        ["/nowhere", "(none)", "unimplemented", "C0111", 404, 0],
        [PLACE, "shop", "cancelled", null, null, 1],
    ]);
    assert_eq!(Value::from_iter(lines.iter().map(outline)), expected);
    assert_eq!(
        [&lines[0]["request_id"], &lines[0]["trace_id"], &lines[0]["origin"]],
        ["r-1", TRACE, "127.0.0.1"]
    );
    assert_eq!(lines[2]["backend"], backend.address.to_string());
}

#[tokio::test]
async fn an_access_log_that_nobody_reads_holds_up_no_call_and_no_exit() {
    let (folder, backend) = (tempfile::tempdir().unwrap(), Unstable::start().await);
    let pipe = folder.path().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let _never_read = fs::File::options().read(true).write(true).open(&pipe).unwrap();
    let mut weft = Weft::up(&logged_to(pipe.to_str().unwrap(), &backend)).await;
    let (caller, path) =
        (RawCaller::connect(weft.gateway).await, format!("/shop.Orders/{}", "A".repeat(6000)));
    for _ in 0..1600 {
        assert_eq!(ask(&caller, &path).await, "Ok");
    }
    assert!(weft.metric("weft_gateway_access_log_dropped_lines_total").await > 0.0);
    weft.process.signal(SIGTERM);
    weft.process.exit().await.success();
}

#[tokio::test]
async fn wrong_telemetry_settings_are_named() {
    let otlp = || Setup::new("").env("OTEL_EXPORTER_OTLP_ENDPOINT", "localhost:4318");
    for (setup, cause) in [
        (Setup::new("gateway: {access_log: true}"), "stdout, stderr or a file"),
        (Setup::new("gateway: {access_log: no/such/folder/log}"), "gateway.access_log: cannot open"),
        (Setup::new("").env("WEFT_LOG_FORMAT", "xml"), "text or json"),
        (otlp(), "such as http://localhost:4318"),
        (otlp().env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"), "http/protobuf or grpc"),
    ] {
        assert_has(&setup.refusal().await, &[cause]);
    }
}
