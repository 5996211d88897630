use std::collections::HashSet;

use weft_fuzz::Parser;
use weft_proto::config::ValueKind;

use crate::{
    config::{Node, Quoted, Value, Values},
    mesh::parse_mesh_addresses,
};

#[test]
fn client_config() {
    weft_fuzz::run([placeholders(), nesting(), mesh_addresses()]);
}

/// A secret gets only into values that are marked as secret, and its text is never searched.
fn placeholders() -> Parser {
    let seeds = ["a=${b}-${no:${c}}\nb=${${n}.x:{y}}\nc=\\${a} ${secret}\nn=m\nm.x=${sealed:1}", "a=${no}"];
    Parser::of_text(
        "placeholders",
        &seeds,
        "${ } { : $ ${a} ${b} ${c} ${n: ${secret} ${sealed} \nb=",
        |text| {
            let pairs = text.lines().filter_map(|line| line.split_once('='));
            let pairs = pairs.chain([("secret", "s3cr3t${a}"), ("sealed", "{cipher}s3aled")]);
            let mut values =
                Values(pairs.map(|(key, text)| (key, Value::new(text, ValueKind::Unspecified))).collect());
            values.0["secret"].is_secret = true;
            let written = values.clone();
            values.resolve().ok()?;
            for (key, value) in &values.0 {
                assert!(value.is_secret || !value.text.contains("s3cr3t"), "{key}");
                assert_eq!(value.text.matches("s3cr3t").count(), value.text.matches("s3cr3t${a}").count());
                assert!(*key == "sealed" || !value.text.contains("s3aled"), "{key}");
                assert!(written.0[key].text.contains("${") || written.0[key].text == value.text);
            }
            Some(())
        },
    )
}

/// The way to each value spells its key, and no map has a name twice.
fn nesting() -> Parser {
    fn check(node: &Node<'_>, path: &str) {
        let letters = |key: &str| key.replace(['.', '[', ']'], "");
        match node {
            Node::Leaf(value) => assert_eq!(letters(path), letters(&value.text)),
            Node::List(items) => (0..).zip(items).for_each(|(at, item)| check(item, &format!("{path}{at}"))),
            Node::Map(members) => {
                assert_eq!(HashSet::<_>::from_iter(members.iter().map(|own| own.0)).len(), members.len());
                members.iter().for_each(|(name, member)| check(member, &format!("{path}{name}")));
            }
        }
    }
    let seeds = ["a.l[1] a.l[0].x a.l[0].y[0]", "m[80] m[x.y].z m.x", "a.b a.b.c [a].d a[b.c]"];
    Parser::of_text("nesting", &seeds, ". [ ] [0] [1] [a] [b] .b a.b", |text| {
        assert_eq!(serde_json::from_str::<String>(&Quoted(text).to_string()).unwrap(), text);
        let values =
            Values(text.split(' ').map(|key| (key, Value::new(key, ValueKind::Unspecified))).collect());
        check(&values.nest(), "");
        serde_json::from_str::<serde::de::IgnoredAny>(&values.nest().to_string()).unwrap();
        Some(())
    })
}

fn mesh_addresses() -> Parser {
    Parser::of_text("mesh addresses", &["a:1, https://B/,http://[::1]:2"], ", : / [ ] . https://", |text| {
        for (address, is_tls) in parse_mesh_addresses(text).ok()? {
            let written = format!("{}{address}", if is_tls { "https://" } else { "" });
            assert_eq!(parse_mesh_addresses(&written).unwrap(), [(address, is_tls)]);
        }
        Some(())
    })
}
