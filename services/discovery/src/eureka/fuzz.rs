use std::{net::Ipv4Addr, sync::Arc};

use http::{Method, Uri};
use serde_json::Value;
use weft_fuzz::Parser;

use super::{lists::Application, mapping, posted, request::Format, route::Route, shown, xml};
use crate::{
    record::{Entry, Record},
    xds::fuzz::names,
};

#[test]
fn discovery_requests() {
    weft_fuzz::run([xml_bodies(), json_bodies(), routes(), names()]);
}

fn register(document: &Value) -> Option<Entry> {
    let posted = posted::read(document, &"a".parse().unwrap()).ok()?;
    let instance = mapping::complete(posted.instance, &posted.details, Ipv4Addr::LOCALHOST.into()).ok()?;
    Some(Entry { instance, eureka: Some(Box::new(posted.details)), ..Entry::default() })
}

/// One instance that cannot be written would spoil the list for every client. What is shown reads the same.
fn register_and_show(document: &Value) -> Option<()> {
    let entry = register(document)?;
    let record = Record { entry: Some(Box::new(entry.clone())), ..Record::default() };
    let application = Application { name: "A".into(), has_tls: false, records: vec![Arc::new(record)] };
    let show = |format| String::from_utf8(shown::instance(&application, format).unwrap()).unwrap();
    let again = register(&serde_json::from_str(&show(Format::Json)).unwrap()).unwrap().instance;
    assert_eq!((&again.id, &again.ports), (&entry.instance.id, &entry.instance.ports));
    assert_eq!(again.metadata, entry.instance.metadata);
    let text = show(Format::Xml);
    assert_eq!(xml::text(&text), text);
    let shown = xml::parse(&text).unwrap();
    for (key, value) in entry.instance.metadata.iter().filter(|(key, _)| xml::name(key) == **key) {
        assert_eq!(shown["instance"]["metadata"][key], *xml::text(value), "{text}");
    }
    Some(())
}

fn xml_bodies() -> Parser {
    let seeds =
        ["<instance><app>A</app><hostName>h</hostName><ipAddr>::1</ipAddr><port enabled='true'>80</port>\
        <dataCenterInfo><name>MyOwn</name></dataCenterInfo>\
        <metadata class='m'><zone>a&amp;b</zone><k><![CDATA[<]]></k></metadata></instance>"];
    let words = "< > </ /> <a> </a> <a/> &#0; &#13; &#xffff; &lt; & ]]> <!--a--> <?a?> <!DOCTYPE b='c' :";
    Parser::of_text("Eureka's XML", &seeds, words, |text| register_and_show(&xml::parse(text).ok()?))
}

fn json_bodies() -> Parser {
    let seeds = [r#"{"instance":{"app":"a","hostName":"h","ipAddr":"i","port":{"$":80},"securePort":443,
        "dataCenterInfo":{"name":"Amazon","metadata":{"instance-id":"i-1"}},"leaseInfo":{"durationInSecs":9},
        "metadata":{"gRPC_port":"1","weight":2,"some key":"some value","k":"v"}}}"#];
    let words = r#"$ @ $text $value xml: < & ]]> \u0000 \r \t \uffff "":"", "status":"down", null {} []"#;
    Parser::of_text("Eureka's JSON", &seeds, words, |text| {
        register_and_show(&serde_json::from_str(text).ok()?)
    })
}

/// Only a method that may change something does.
fn routes() -> Parser {
    let seeds =
        ["v2/apps/A/h:a%2F1/status?value=DOWN", "apps/a/b?lastDirtyTimestamp=1", "apps/delta", "vips/a"];
    Parser::of_text("Eureka's routes", &seeds, "/ ? & = %ff %2f apps instances /metadata /status", |text| {
        let uri: Uri = format!("/eureka/{text}").parse().ok()?;
        let routes = [Method::GET, Method::POST, Method::PUT, Method::DELETE].map(|method| {
            let route = Route::parse(&method, &uri).ok()?;
            assert_eq!(matches!(route, Route::List(_) | Route::Instance { .. }), method.is_safe());
            Some(())
        });
        routes.into_iter().flatten().next()
    })
}
