use fastrand::Rng;
use prost::{
    Message,
    encoding::{encode_key, encode_varint},
};
use serde_json::Value;

use super::*;

const SCALARS: [&str; 16] = [
    "double", "float", "int32", "int64", "uint32", "uint64", "sint32", "sint64", "fixed32", "fixed64",
    "sfixed32", "sfixed64", "bool", "string", "bytes", "Colour",
];

/// A message with every kind of field in every shape.
pub(crate) fn everything(syntax: &str) -> MessageDescriptor {
    let plain = if syntax == "proto2" { "optional" } else { "" };
    let kinds = || SCALARS.into_iter().chain(["All", "google.protobuf.BoolValue"]);
    let shapes = kinds().flat_map(|kind| {
        [
            format!("{plain} {kind}"),
            format!("optional {kind}"),
            format!("repeated {kind}"),
            format!("map<string, {kind}>"),
        ]
    });
    let keys = SCALARS[2..13].iter().map(|key| format!("map<{key}, int32>"));
    let fields =
        String::from_iter(shapes.chain(keys).zip(4..).map(|(shape, n)| format!("{shape} field_{n} = {n};")));
    let text = format!(
        "syntax = '{syntax}'; import 'google/protobuf/wrappers.proto'; enum Colour {{ NONE = 0; RED = 1; }}
        message All {{ {fields} oneof one {{ int32 a = 1; string b = 2; All c = 3; }} }}"
    );
    let mut pool = DescriptorPool::global();
    let file = protox::file::File::from_source("all.proto", &text).unwrap();
    pool.add_file_descriptor_proto(file.file_descriptor_proto().clone()).unwrap();
    pool.get_message_by_name("All").unwrap()
}

fn add_delimited(bytes: &[u8], wire: &mut Vec<u8>) {
    encode_varint(bytes.len() as u64, wire);
    wire.extend_from_slice(bytes);
}

fn add_value(kind: &Kind, rng: &mut Rng, depth: usize, wire: &mut Vec<u8>) {
    let odd =
        [0, 1, 2, u64::MAX, f64::INFINITY.to_bits() + 1, f32::NEG_INFINITY.to_bits().into(), rng.u64(..)];
    match (kind, kind.wire_type(), odd[rng.usize(..odd.len())]) {
        (Kind::Message(of), ..) => add_delimited(&random(of, rng, depth + 1), wire),
        (_, WireType::Varint, number) => encode_varint(number, wire),
        (_, WireType::SixtyFourBit, number) => wire.extend(number.to_le_bytes()),
        (_, WireType::ThirtyTwoBit, number) => wire.extend((number as u32).to_le_bytes()),
        _ => add_delimited(["", "a", "\"é\\\n\0,", "1234"][rng.usize(..4)].as_bytes(), wire),
    }
}

/// In any order, with fields that come twice, unknown ones, and lists in both encodings.
pub(crate) fn random(of: &MessageDescriptor, rng: &mut Rng, depth: usize) -> Vec<u8> {
    let (all, mut wire) = (Vec::from_iter(of.fields()), Vec::new());
    let chosen = match of.is_map_entry() && rng.u8(..) > 20 {
        true => all,
        false => {
            Vec::from_iter((0..rng.usize(..8) / (depth + 1)).map(|_| all[rng.usize(..all.len())].clone()))
        }
    };
    for field in chosen {
        let kind = field.kind();
        for _ in 0..if field.is_list() || field.is_map() { rng.usize(1..3) } else { 1 } {
            if field.is_list() && kind.wire_type() != WireType::LengthDelimited && rng.bool() {
                let mut packed = Vec::new();
                (0..rng.usize(..4)).for_each(|_| add_value(&kind, rng, depth, &mut packed));
                encode_key(field.number(), WireType::LengthDelimited, &mut wire);
                add_delimited(&packed, &mut wire);
            } else {
                encode_key(if rng.u8(..) < 5 { 999 } else { field.number() }, kind.wire_type(), &mut wire);
                add_value(&kind, rng, depth, &mut wire);
            }
        }
    }
    wire
}

#[test]
fn it_prints_what_the_library_would_and_refuses_what_that_does() {
    for syntax in ["proto2", "proto3"] {
        let (all, mut rng) = (everything(syntax), Rng::with_seed(1));
        let (printer, mut printed) = (Printer::new(all.parent_pool()), 0);
        for _ in 0..5000 {
            let mut wire = random(&all, &mut rng, 0);
            if rng.u8(..) < 25 {
                wire.pop();
            }
            let expected =
                DynamicMessage::decode(all.clone(), &*wire).map(|own| serde_json::to_vec(&own).unwrap());
            let mut text = Vec::new();
            let own = printer.print(&all, &wire, &mut text).map(|()| text);
            let parse = |text: Vec<u8>| serde_json::from_slice::<Value>(&text).unwrap();
            printed += usize::from(own.is_ok());
            assert_eq!(own.ok().map(parse), expected.ok().map(parse), "{syntax} {wire:?}");
        }
        assert!(printed > 4000, "{printed}");
    }
}

#[test]
fn a_message_that_is_nested_too_deeply_is_refused() {
    let (all, mut wire) = (everything("proto3"), Vec::new());
    for _ in 0..1000 {
        let inner = std::mem::replace(&mut wire, vec![3 << 3 | 2]);
        add_delimited(&inner, &mut wire);
    }
    let fault = Printer::new(all.parent_pool()).print(&all, &wire, &mut Vec::new()).unwrap_err();
    assert_eq!(fault.to_string(), "it is nested too deeply");
}

#[test]
fn what_it_packs_is_what_the_library_would_have_read() {
    let odd = r#"null 0 -0 -1 1.0 1e2 0.1 1e39 2147483648 4294967296 -9223372036854775809 "1" "-1" "+1" "01" "-0" " 1" "1.5"
        "NaN" "RED" "true" true "YQ==" "YQ" "_w==" "" [] [null] [1] {} {"1":1} {"a":1,"a":2} {"a":1,"b":""} {"x":null}"#;
    let odd = Vec::from_iter(odd.split_whitespace());
    for syntax in ["proto2", "proto3"] {
        let (all, mut rng) = (everything(syntax), Rng::with_seed(2));
        let (printer, mut packed) = (Printer::new(all.parent_pool()), 0);
        let members = all
            .fields()
            .flat_map(|field| odd.iter().map(move |value| format!(r#"{{"{}":{value}}}"#, field.name())));
        let printed =
            (0..3000).filter_map(|_| DynamicMessage::decode(all.clone(), &*random(&all, &mut rng, 0)).ok());
        let long = format!(r#"{{"c":{{"c":{{"b":"{}"}}}}}}"#, "x".repeat(20_000));
        for json in
            members.chain(printed.map(|message| serde_json::to_string(&message).unwrap())).chain([long])
        {
            let Some(wire) = printer.pack(&all, json.as_bytes()) else { continue };
            let expected =
                DynamicMessage::deserialize(all.clone(), &mut serde_json::Deserializer::from_str(&json));
            let [own, expected] = [DynamicMessage::decode(all.clone(), &*wire).ok(), expected.ok()];
            assert_eq!(
                serde_json::to_value(own).unwrap(),
                serde_json::to_value(expected).unwrap(),
                "{syntax} {json}"
            );
            packed += 1;
        }
        assert!(packed > 2500, "{packed}");
    }
}

#[test]
fn anys_that_are_nested_too_deeply_are_refused() {
    let pool = DescriptorPool::global();
    let wrap =
        |value, _| prost_types::Any { type_url: "x/google.protobuf.Any".into(), value }.encode_to_vec();
    let (any, wire) = (pool.get_message_by_name("google.protobuf.Any"), (0..5000).fold(Vec::new(), wrap));
    let fault = Printer::new(&pool).print(&any.unwrap(), &wire, &mut Vec::new()).unwrap_err();
    assert_eq!(fault.to_string(), "it is nested too deeply");
}
