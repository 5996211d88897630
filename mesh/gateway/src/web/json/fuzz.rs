use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, MethodDescriptor};
use serde_json::Value;
use weft_fuzz::{Parser, fields};

use super::{
    api::Binding,
    printer::{
        Printer,
        tests::{everything, random},
    },
    request::Request,
    template::{Segment, Template},
};
use crate::web::grpc_web;

const ORDERS: [&str; 4] = [
    r#"{"id":"1","on":true,"next":{"tags":["a"],"kind":"B"},"counts":{"1":2.5},"data":"YQ=="}"#,
    r#"{"time":"2020-01-02T03:04:05.678+01:00","span":"-1.5s","mask":"a.bC,d","flag":false}"#,
    r#"{"value":{"a":[1e3,null,"b",{}]},"text":"t"}"#,
    r#"{"any":{"@type":"x/Order","any":{"@type":"x/google.protobuf.Duration","value":"1s"}}}"#,
];

#[test]
fn gateway_requests() {
    weft_fuzz::run([requests("One"), requests("Many"), packing(), templates(), grpc_web_text()]);
}

#[test]
fn gateway_replies() {
    let made_up = |name, syntax| {
        let (all, mut rng) = (everything(syntax), fastrand::Rng::with_seed(1));
        replies(name, &Vec::from_iter((0..100).map(|_| random(&all, &mut rng, 0))), all)
    };
    let order = method("One").input();
    let encode =
        |json| DynamicMessage::deserialize(order.clone(), &mut serde_json::Deserializer::from_str(json));
    let orders = ORDERS.map(|json| encode(json).unwrap().encode_to_vec());
    let well_known = replies("well-known types", &orders, order);
    weft_fuzz::run([made_up("proto2", "proto2"), made_up("proto3", "proto3"), well_known]);
}

pub(super) fn method(name: &str) -> MethodDescriptor {
    let imports = ["any", "duration", "field_mask", "struct", "timestamp", "wrappers"];
    let text = format!(
        "syntax = 'proto3'; {} enum Kind {{ A = 0; B = 1; }}
        service Orders {{ rpc One(Order) returns (Order); rpc Many(stream Order) returns (Order); }}
        message Order {{
            int64 id = 1; bool on = 2; Order next = 3; repeated string tags = 4; Kind kind = 5;
            map<int32, float> counts = 6; oneof content {{ bytes data = 7; string text = 8; }}
            google.protobuf.Timestamp time = 9; google.protobuf.Duration span = 10;
            google.protobuf.FieldMask mask = 11; google.protobuf.BoolValue flag = 12;
            google.protobuf.Value value = 13; google.protobuf.Any any = 14;
        }}",
        imports.map(|name| format!("import 'google/protobuf/{name}.proto';")).concat()
    );
    let (mut pool, file) = (DescriptorPool::global(), protox::file::File::from_source("a.proto", &text));
    pool.add_file_descriptor_proto(file.unwrap().file_descriptor_proto().clone()).unwrap();
    pool.get_service_by_name("Orders").unwrap().methods().find(|method| method.name() == name).unwrap()
}

/// Each message decodes, and has the path's value whatever the body and the query say.
fn requests(name: &'static str) -> Parser {
    let mut seeds = Vec::from(ORDERS.map(|body| format!("*¦¦{body}")));
    seeds.extend(
        [
            "*¦on&tags=a+b&tags=%C3%A9&next.next.kind=1&next.id=2¦{}",
            "next¦span=1s&time=1970-01-01T00:00:00Z&mask=a,b&flag=0&value=x¦{\"id\":3}",
            "¦kind=B&data=YQ&text=b¦{}",
        ]
        .map(String::from),
    );
    let words = r#"& = . next. {} { } [ ] , : null "id":1, "next":{ "NaN" - 9999 .000000001 %ff ¦"#;
    let method = method(name);
    let printer = Printer::new(method.parent_pool());
    Parser::of_text(name, &seeds, words, move |text| {
        let [field, query, body] = fields(text);
        let binding = Binding {
            method: String::new(),
            http_method: String::new(),
            template: "/{next.id}".parse().unwrap(),
            body: field.into(),
            response_body: String::new(),
        };
        let binding = Some((Arc::new(binding), vec!["%37".into()]));
        let framed = Request { method: method.clone(), binding, query: query.into() }
            .encode(body.as_bytes(), &printer);
        let framed = framed.inspect_err(|cause| assert!(cause.len() < 3000, "{cause:.300}")).ok()?;
        let mut rest = &*framed;
        while let Some((&[0, length @ ..], after)) = rest.split_first_chunk::<5>() {
            let message;
            (message, rest) = after.split_at(u32::from_be_bytes(length) as usize);
            let message = DynamicMessage::decode(method.input(), message)
                .inspect_err(|error| assert!(error.to_string().contains("recursion"), "{error}"))
                .ok()?;
            let next = message.get_field_by_name("next").unwrap();
            assert_eq!(next.as_message().unwrap().get_field_by_name("id").unwrap().as_i64(), Some(7));
        }
        assert!(rest.is_empty());
        Some(())
    })
}

/// What the packer takes, the library takes too, and as the same message.
fn packing() -> Parser {
    let order = method("One").input();
    let printer = Printer::new(order.parent_pool());
    Parser::of_text(
        "packing",
        &ORDERS,
        r#"{} { } [ ] , : null "id":1, "next":{ "text":"", "1" - .5 e9 9999"#,
        move |text| {
            let own = DynamicMessage::decode(order.clone(), &*printer.pack(&order, text.as_bytes())?).ok()?;
            let expected =
                DynamicMessage::deserialize(order.clone(), &mut serde_json::Deserializer::from_str(text));
            assert_eq!(serde_json::to_value(own).ok(), serde_json::to_value(expected.unwrap()).ok());
            Some(())
        },
    )
}

/// A template means the same when it is written from its segments.
fn templates() -> Parser {
    let seeds = ["/v1/{a.b=shops/*}/{c}/{d=**}:cancel", "/a/*/b"];
    Parser::of_text("path templates", &seeds, "/ { } = * ** : {a}", |text| {
        let template: Template = text.parse().ok()?;
        assert!(template.variables.iter().all(|(_, own)| own.start < own.end.min(template.segments.len())));
        let segments = template.segments.iter().map(|segment| match segment {
            Segment::Literal(text) => text,
            Segment::One => "*",
            Segment::Rest => "**",
        });
        let again: Template =
            format!("/{}:{}", Vec::from_iter(segments).join("/"), template.verb).parse().unwrap();
        assert_eq!((again.segments, again.verb), (template.segments, template.verb));
        Some(())
    })
}

/// Pieces that are padded each on their own decode as one.
fn grpc_web_text() -> Parser {
    Parser::of_bytes("gRPC-Web text", &["AAAAAAI=CAE=", "YQ==YmM=ZGVm\r\n"], "= == YQ== + /", |bytes| {
        let text =
            String::from_iter(bytes.split_inclusive(|&byte| byte == b'=').map(|own| STANDARD.encode(own)));
        assert_eq!(grpc_web::decode(text.as_bytes()).unwrap(), bytes);
        grpc_web::decode(bytes).ok().map(|decoded| assert!(decoded.len() <= bytes.len() * 3 / 4))
    })
}

/// The printer agrees with prost-reflect, also on what to refuse.
fn replies(name: &'static str, seeds: &[Vec<u8>], of: MessageDescriptor) -> Parser {
    let printer = Printer::new(of.parent_pool());
    let words = b"\x80 \x01 \x1a\0 \x0b \x0c \x08\x01 \0\0\0\x80 \xff\xff\xff\xff\xff\xff\xff\xff\x7f \
        \x4a\x0a\x08\xff\xff\xff\xff\xff\xff\xff\xff\x7f \x52\x0b\x08\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01 \
        \x52\x06\x10\x80\x80\x80\x80\x08 \x4a\x06\x10\xff\xff\xff\xff\x0f";
    Parser::of_bytes(name, seeds, words, move |wire| {
        let mut text = Vec::new();
        let own = printer.print(&of, wire, &mut text).ok().map(|()| text);
        let expected =
            DynamicMessage::decode(of.clone(), wire).ok().and_then(|own| serde_json::to_vec(&own).ok());
        let [own, expected] =
            [own, expected].map(|text| Some(serde_json::from_slice::<Value>(&text?).unwrap()));
        // Protobuf says to keep a negative zero, which the library takes for the default.
        let has_negative_zero = own.as_ref().is_some_and(|own| own.to_string().contains(":-0.0"));
        assert!(own == expected || has_negative_zero && expected.is_some(), "{own:?} is not {expected:?}");
        own.map(drop)
    })
}
