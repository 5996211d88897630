//! What is posted comes back, in JSON and in XML.

use std::io::Read;

use super::support::*;

#[tokio::test]
async fn what_a_client_posted_comes_back_also_after_a_restart() {
    let mut weft = Weft::up("").await;
    let center = json!({"@class": "com.netflix.appinfo.AmazonInfo", "name": "Amazon",
        "metadata": {"availability-zone": "eu-1a", "instance-id": "i-1"}});
    let fields = json!({
        "instanceId": "pod/a b:1", "app": "ORDERS", "hostName": "LocalHost", "ipAddr": "127.0.0.7", "status": "UP",
        "overriddenStatus": "UNKNOWN", "port": port(9, true), "securePort": port(443, false), "countryId": 44,
        "vipAddress": "orders,Shop", "secureVipAddress": "safe", "homePageUrl": "http://h/?a=1&b=<2>",
        "statusPageUrl": "http://h/info", "healthCheckUrl": "http://h/health", "sid": "na", "asgName": "asg",
        "secureHealthCheckUrl": "https://h/health", "appGroupName": "SHOP", "dataCenterInfo": center,
        "metadata": {"version": "v2", "weight": "7", "note": " \"Ω\"\n"}, "lastDirtyTimestamp": "1234",
        "isCoordinatingDiscoveryServer": "true",
    });
    let mut instance = posted("", fields.clone());
    instance["leaseInfo"] = json!({"renewalIntervalInSecs": 100, "durationInSecs": 300});
    weft.eureka().register(instance).await;
    weft.restart().await;

    let eureka = weft.eureka();
    let shown = eureka.instance("pod%2Fa%20b%3A1").await;
    for (key, value) in fields.as_object().unwrap() {
        assert_eq!(&shown[key], value, "{key}");
    }
    assert_eq!(
        [&shown["leaseInfo"]["renewalIntervalInSecs"], &shown["leaseInfo"]["durationInSecs"]],
        [100, 300]
    );
    for path in ["instances/pod/a%20b:1", "v2/apps/orders/pod/a%20b:1/"] {
        assert_eq!(eureka.ask(&format!("GET {path}")).await.json()["instance"], shown);
    }
    let application = eureka.ask("GET apps/Orders").await.json();
    assert_eq!(application, json!({"application": {"name": "ORDERS", "instance": [shown]}}));
    for (path, count) in
        [("vips/shop", 1), ("vips/orders", 1), ("vips/safe", 0), ("svips/safe", 1), ("apps/", 1)]
    {
        assert_eq!(eureka.outline(path).await.1.len(), count, "{path}");
    }
    let [own] = <[_; 1]>::try_from(weft.instances("orders").await).unwrap();
    assert_eq!((&*own.address, &*own.zone, &*own.version, own.weight), ("localhost:9", "eu-1a", "v2", 7));
}

#[tokio::test]
async fn xml_is_read_and_is_the_default_reply() {
    let weft = Weft::up("").await;
    let body = r#"<?xml version="1.0"?>
        <instance>
          <hostName> 127.0.0.1 </hostName><app>orders</app><ipAddr>127.0.0.1</ipAddr><status>STARTING</status>
          <port enabled="true">9</port><securePort enabled="false">443</securePort><!-- no id -->
          <dataCenterInfo class="com.example.Other"><name>MyOwn</name></dataCenterInfo>
          <metadata class="java.util.HashMap"><a>1 &lt; &#50;</a><b><![CDATA[<b>&]]></b><c/></metadata>
        </instance>"#;
    weft.eureka().send("POST apps/ORDERS", &[XML], body).await.text(204);
    let shown = weft.eureka().instance("127.0.0.1").await;
    assert_eq!(shown["metadata"], json!({"a": "1 < 2", "b": "<b>&", "c": ""}));
    assert_eq!(shown["leaseInfo"]["durationInSecs"], 90);

    let reply = weft.eureka().send("GET apps", &[("accept", "*/*")], "").await;
    assert_eq!(reply.headers["content-type"], "application/xml");
    let parts = [
        "<applications><versions__delta>",
        "<apps__hashcode>STARTING_1_</apps__hashcode><application><name>ORDERS</name><instance>",
        "<overriddenstatus>UNKNOWN</overriddenstatus>",
        r#"<port enabled="true">9</port><securePort enabled="false">443</securePort>"#,
        r#"<dataCenterInfo class="com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo"><name>MyOwn</name>"#,
    ];
    assert_has(reply.text(200), &parts);
}

#[tokio::test]
async fn any_metadata_stays_text_in_xml() {
    let weft = Weft::up("").await;
    let pairs = [("a><b/", "</metadata>&\u{1}"), ("@xmlns", "x"), ("$text", "y"), ("1:é", "z"), ("", "none")];
    let metadata = pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
    weft.register(Instance { metadata, ..unchecked("orders", "<id>") }).await;
    let parts = [
        "<instanceId>&lt;id&gt;</instanceId>",
        "<metadata><_>none</_><_.0024text>y</_.0024text><_.0031_.003a_.00e9>z<",
        "<_.0040xmlns>x<",
        "<a_.003e_.003cb_.002f>&lt;/metadata&gt;&amp;\u{fffd}<",
    ];
    assert_has(weft.eureka().send("GET apps", &[], "").await.text(200), &parts);
    let shown = weft.eureka().instance("%3Cid%3E").await;
    pairs.iter().for_each(|(key, value)| assert_eq!(shown["metadata"][key], *value));
}

#[tokio::test]
async fn an_instance_that_joined_over_grpc_is_shown_with_its_ports() {
    let mut weft = Weft::up("").await;
    let ports = [(9, Protocol::Grpc), (10, Protocol::Http)];
    let ports = ports.map(|(number, protocol)| Port { number, protocol: protocol.into(), ..Port::default() });
    let (version, zone) = ("v1".into(), "z1".into());
    weft.register(Instance { ports: ports.into(), version, zone, ..unchecked("orders", "1") }).await;
    let eureka = weft.eureka();
    let shown = eureka.instance("1").await;
    assert_eq!([&shown["hostName"], &shown["status"], &shown["vipAddress"]], ["127.0.0.1", "UP", "orders"]);
    assert_eq!([&shown["port"], &shown["securePort"]], [&port(10, true), &port(10, false)]);
    assert_eq!(shown["metadata"], json!({"gRPC_port": "9", "version": "v1", "zone": "z1"}));

    assert!(eureka.delta().await.is_empty());
    weft.rewrite("services: {orders: {tls: {}}}");
    eventually("the change is in the delta", async || eureka.delta().await == ["MODIFIED 1 10"]).await;
    let shown = eureka.instance("1").await;
    assert_eq!([&shown["port"], &shown["securePort"]], [&port(10, false), &port(10, true)]);
}

#[tokio::test]
async fn a_list_is_rendered_once_for_each_change_and_is_compressed_on_request() {
    let weft = Weft::up("").await;
    let eureka = weft.eureka();
    assert_eq!(eureka.outline("apps").await, (String::new(), vec![]));
    eureka.register(posted("1", json!({}))).await;
    let replies = futures_util::future::join_all((0..20).map(|_| eureka.ask("GET apps"))).await;
    assert!(replies.iter().all(|reply| reply.text(200).contains("UP_1_")));
    assert_eq!(weft.metric("weft_eureka_renderings_total").await, 2.0);

    let packed = eureka.send("GET apps", &[("accept-encoding", "br, GZIP;q=0.5")], "").await;
    let plain = eureka.send("GET apps", &[("accept-encoding", "gzip;q=0")], "").await;
    assert_eq!(packed.headers["content-encoding"], "gzip");
    let mut unpacked = String::new();
    flate2::read::GzDecoder::new(&*packed.body).read_to_string(&mut unpacked).unwrap();
    assert_eq!(unpacked, plain.text(200));
}
