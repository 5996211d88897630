//! JSON at a method's own path.

use http_body_util::BodyExt;
use tokio::io::AsyncWriteExt;

use super::support::*;

const GET: &str = "/shop.Orders/Get";

#[tokio::test]
async fn a_message_goes_there_and_back_in_protobufs_json() {
    let (weft, shop) = with_shop("").await;
    let order = json!({"id": "<1>\u{0}é", "totalCents": "9007199254740993", "paid": true, "state": "OPEN", "photo": "AP8=",
        "items": [{"name": "tea", "count": 2}], "placed": "2030-01-02T03:04:05Z"});
    let headers = [
        ("content-type", "Application/JSON; charset=utf-8"),
        ("x-tenant", "a"),
        ("grpc-accept-encoding", "gzip"),
    ];
    let page = weft.send("POST /shop.Orders/Get", &headers, format!("\u{feff}{order:#}\r\n")).await;
    assert_eq!(page.ok(), order);
    assert_eq!(
        ["content-type", "x-cost", "grpc-status"].map(|name| page.header(name)),
        ["application/json", "3", ""]
    );
    assert_eq!(page.header("content-length"), page.bytes.len().to_string());
    let sent = shop.last().headers;
    assert_eq!(
        [&sent["content-type"], &sent["te"], &sent["x-tenant"]],
        ["application/grpc", "trailers", "a"]
    );
    assert!(!sent.contains_key("content-length") && !sent.contains_key("grpc-accept-encoding"));

    assert_eq!(
        weft.post(GET, json!({"total_cents": 5, "state": 1})).await.ok(),
        json!({"totalCents": "5", "state": "OPEN"})
    );
    assert_eq!(weft.post(GET, "").await.ok(), json!({}));
    let large = json!({"note": "x".repeat(3 << 20)});
    assert!(weft.post(GET, &large).await.ok() == large);
}

#[tokio::test]
async fn bad_input_is_named_and_reaches_no_backend() {
    let (weft, shop) = with_shop("").await;
    let deep = r#"{"parent":"#.repeat(10_000);
    for (body, cause) in [
        (r#"{"id": "1""#, "the body is not JSON: EOF while parsing an object at line 1 column 10"),
        (r#"{"id": "1"} x"#, "trailing characters"),
        (r#"{"idd": "1"}"#, "unrecognized field name 'idd'"),
        (r#"{"items": [{}, {"count": "many"}]}"#, "items[1].count: "),
        (r#"{"state": "SHUT"}"#, "SHUT"),
        ("[]", "expected"),
        (&deep, "recursion limit"),
    ] {
        weft.post(GET, body).await.assert_error(400, "A0001", cause);
    }
    weft.get(GET).await.assert_error(400, "A0001", "takes only POST");
    weft.post("/shop.Orders/Nothing", "{}").await.assert_error(404, "C0111", "no route");
    let form = [("content-type", "application/x-www-form-urlencoded")];
    weft.send("POST /shop.Orders/Get", &form, "{}").await.assert_error(415, "A0006", "send application/json");
    weft.send("POST /shop.Orders/Get", &[JSON, ("content-encoding", "gzip")], "{}").await.assert_error(
        415,
        "A0006",
        "compression",
    );

    // By its stated length, before any of it is sent, and by its real one.
    let chunk = format!("400001\r\n{}", " ".repeat(0x40_0001));
    for (framing, body) in [("content-length: 4194305", ""), ("transfer-encoding: chunked", &*chunk)] {
        let mut stream = connect(weft.gateway).await;
        let head = format!(
            "POST {GET} HTTP/1.1\r\nhost: x\r\nconnection: close\r\ncontent-type: application/json\r\n{framing}"
        );
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await.unwrap();
        assert_has(
            &String::from_utf8_lossy(&until_closed(&mut stream).await),
            &["413", "A0008", "more than 4 MiB"],
        );
    }
    // A client that reads nothing until it has sent all.
    let (mut stream, body) = (connect(weft.gateway).await, vec![b' '; 16 << 20]);
    let head =
        format!("POST {GET} HTTP/1.1\r\nhost: x\r\nconnection: close\r\ncontent-type: application/json");
    stream.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n", body.len()).as_bytes()).await.unwrap();
    stream.write_all(&body).await.unwrap();
    assert_has(&String::from_utf8_lossy(&until_closed(&mut stream).await), &["413"]);
    assert_eq!(shop.calls(), 0);
}

#[tokio::test]
async fn a_backends_error_has_its_http_status_and_details() {
    let (weft, _shop) = with_shop("").await;
    let page = weft.send("POST /shop.Orders/Get", &[JSON, ("x-fail", "1")], "{}").await;
    page.assert_error(404, "NOT_FOUND", "no order «7»");
    let detail = json!({"@type": "type.googleapis.com/google.rpc.ResourceInfo", "resourceType": "order", "resourceName": "7"});
    assert_eq!(page.json()["details"], json!([detail]));
    assert_eq!(weft.metric(r#"weft_gateway_calls_total{route="shop.Orders",code="not_found"}"#).await, 1.0);
}

#[tokio::test]
async fn streams_are_lines_of_json_with_an_error_as_the_last() {
    let (weft, _shop) = with_shop("").await;
    let page = weft.post("/shop.Orders/Mirror", "{\"id\":\"1\"}\r\n\r\n{}\n{\"id\":\n\"3\"}").await;
    assert_eq!(page.header("content-type"), "application/x-ndjson");
    assert_eq!(page.lines(), [json!({"id": "1"}), json!({}), json!({"id": "3"})]);
    weft.post("/shop.Orders/Mirror", "{} {\"x\": 1}").await.assert_error(400, "A0001", "message 2: ");
    let lines = weft.send("POST /shop.Orders/Mirror", &[JSON, ("x-fail", "1")], "{}").await.lines();
    assert_eq!((lines.len(), &lines[1]["error"]["code"]), (2, &json!("NOT_FOUND")));
}

#[tokio::test]
async fn lines_come_as_they_are_sent_and_end_at_the_deadline() {
    let backend = Backend::start("a");
    let weft = Weft::up(&route_all_to(&[backend.address])).await;
    weft.learns(ECHO_SERVICE).await;
    let endless = json!({"message": "m", "count": 1000, "interval": "0.3s"}).to_string();
    let mut body =
        weft.open(&format!("POST {REPEAT}"), &[JSON, ("grpc-timeout", "2S")], endless).await.into_body();
    let mut line = async || {
        serde_json::from_slice::<Value>(&soon(body.frame()).await.unwrap().unwrap().into_data().unwrap())
            .unwrap()
    };
    assert_eq!(line().await["message"], "m");
    let mut last = line().await;
    while last["message"] == "m" {
        last = line().await;
    }
    assert_eq!(last["error"]["code"], "B0100");
}

#[tokio::test]
async fn an_envelope_wraps_replies_lines_and_errors() {
    let (weft, _shop) = with_shop("gateway: {defaults: {envelope: true}}").await;
    let send = async |path: &str, body: &'static str| {
        weft.send(&format!("POST {path}"), &[JSON, ("x-request-id", "r1")], body).await
    };
    let wrapped = json!({"code": "OK", "message": "", "data": {"id": "1"}, "requestId": "r1"});
    assert_eq!(send(GET, r#"{"id":"1"}"#).await.ok(), wrapped);
    assert_eq!(send("/shop.Orders/Mirror", r#"{"id":"1"}"#).await.lines(), [wrapped]);
    let refusal = send(GET, "{").await;
    refusal.assert_error(400, "A0001", "not JSON");
    assert_eq!(refusal.json().get("data"), Some(&Value::Null));
}

#[tokio::test]
async fn a_descriptor_file_does_for_reflection_even_without_its_imports() {
    use prost::Message;
    let (shop, file) =
        (Mirror::start("syntax = \"proto3\";", "shop.Orders"), tempfile::NamedTempFile::new().unwrap());
    let mut set = weft_client::schema::FileSet::decode(&*compile(SHOP)).unwrap();
    set.files.retain(|file| file.name == "shop.proto");
    std::fs::write(&file, set.encode_to_vec()).unwrap();
    let route = |keys: &str| {
        format!("gateway: {{routes: [{{name: a, match: /**, addresses: [{}], {keys}}}]}}", shop.address)
    };
    let weft = Weft::up(&route(&format!("descriptors: {:?}", file.path()))).await;
    let order = json!({"id": "1", "placed": "2030-01-02T03:04:05Z"});
    assert_eq!(weft.post(GET, &order).await.ok(), order);
    assert_eq!(weft.get("/v1/orders/1").await.ok(), json!({"id": "1"}));
    Weft::up(&route("")).await.post(GET, &order).await.assert_error(415, "A0006", "descriptors are known");
}

#[tokio::test]
async fn protos_writes_contracts_that_compile_on_their_own() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("new/protos");
    assert_has(&Process::spawn(weft_command(&["protos"]).arg(&out)).exit().await.success(), &["Wrote"]);
    let mut compiler = protox::Compiler::new([&out]).unwrap();
    let pool =
        compiler.open_files(weft_proto::SOURCES.iter().map(|(name, _)| name)).unwrap().descriptor_pool();
    assert!(pool.get_service_by_name("weft.queue.v1.DelayQueueService").is_some());
    for file in pool.files() {
        let options = file.file_descriptor_proto().options.clone().unwrap_or_default();
        assert!(options.go_package.is_some() && options.java_package.is_some(), "{}", file.name());
    }
}

#[tokio::test]
async fn a_reply_that_cannot_become_json_counts_as_a_failed_call() {
    // The mirror's reply has text where these methods promise a message.
    let proto = r#"syntax = "proto3"; package odd;
        service Odd { rpc One(Text) returns (Nest); rpc Many(Text) returns (stream Nest); }
        message Text { string value = 1; }
        message Nest { Text value = 1; }"#;
    let (weft, odd) = (Weft::up("").await, Mirror::start(proto, "odd.Odd"));
    weft.join(exposed("odd", odd.address)).await;
    weft.learns("odd.Odd").await;

    weft.post("/odd.Odd/One", "{}").await.ok();
    let unfit = json!({"value": "é"});
    weft.post("/odd.Odd/One", &unfit).await.assert_error(502, "C0110", "cannot be given as JSON");
    assert_eq!(weft.post("/odd.Odd/Many", &unfit).await.lines()[0]["error"]["code"], "C0110");
    // A status of the backend's own is no failure of the mesh.
    weft.send("POST /odd.Odd/One", &[JSON, ("x-fail", "1")], "{}").await.assert_error(404, "NOT_FOUND", "");

    for (series, value) in [
        (r#"weft_gateway_calls_total{route="odd.Odd",code="ok"}"#, 1.0),
        (r#"weft_gateway_calls_total{route="odd.Odd",code="not_found"}"#, 1.0),
        (r#"weft_gateway_calls_total{route="odd.Odd",code="unavailable"}"#, 2.0),
        (r#"weft_gateway_failed_calls_total{route="odd.Odd"}"#, 2.0),
        (r#"weft_gateway_errors_total{route="odd.Odd",code="C0110"}"#, 2.0),
    ] {
        eventually(series, async || weft.metric(series).await == value).await;
    }
}
