use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

/// `key=value` between spaces, and documents between bars.
fn read(format: Format, text: &str) -> String {
    let pairs = |document: &Document| {
        Vec::from_iter(
            document.properties.iter().map(|property| format!("{}={}", property.key, property.text)),
        )
        .join(" ")
    };
    Vec::from_iter(format.parse(text.as_bytes()).unwrap().iter().map(pairs)).join(" | ")
}

fn fault(format: Format, text: impl AsRef<[u8]>) -> String {
    format.parse(text.as_ref()).unwrap_err().describe("f")
}

#[test]
fn plain_scalars_follow_yaml_1_1() {
    let changed = "on>true NO>false 0123>83 0x1F>31 -0b11>-3 1_000>1000 1:30>90 1:30.5>90.5 +1>1 -0>0 1.10>1.1 \
        1e3>1000.0 1.0e10>1.0E10 0.0001>1.0E-4 .5>0.5 1.>1.0 08.5>8.5 -.inf>-Infinity .NaN>NaN ~>";
    for (written, value) in changed.split(' ').filter_map(|pair| pair.split_once('>')) {
        assert_eq!(read(Format::Yml, &format!("a: {written}")), format!("a={value}"));
    }
    for same in
        "y oN 089 0o17 0X1F 0_ _1 1:60 01:30 1.2.3 2020-01-02 . e5 123456789012345678901234567890123456789012"
            .split(' ')
    {
        assert_eq!(read(Format::Yml, &format!("a: {same}")), format!("a={same}"));
    }
    assert_eq!(read(Format::Yml, "a: 'on'\nb: !!str 0123\nc: !!float 3"), "a=on b=0123 c=3.0");
}

#[test]
fn yaml_is_flattened_as_spring_does() {
    let text = "m: {80: a, '81': b, '[x.y]': c, no: d}\nl: [[1], [], {}]\n---\n# none\n---\n- x\n";
    assert_eq!(
        read(Format::Yml, text),
        "m[80]=a m.81=b m[x.y]=c m[false]=d l[0][0]=1 l[1]= l[2]= | document[0]=x"
    );
}

#[test]
fn a_maps_own_keys_beat_merged_ones_and_the_first_merge_wins() {
    let text = "x: &x {a: 1, b: 1}\ny: &y {b: 2, c: 2}\nm: {a: 9, <<: [*x, *y]}";
    assert!(read(Format::Yml, text).ends_with("m.b=1 m.c=2 m.a=9"));
}

#[test]
fn properties_are_read_as_spring_boot_does() {
    let text = "a:1\nb = x\\\n  y\n# c\\\nc 3\nd\\ e=\\u00e9\\ud83d\\ude00\\\\\\q\nl[]=a\\,b, c\na=4\n#---\nz\n# c\n#---\ny==";
    assert_eq!(read(Format::Properties, text), "a=4 b=xy c=3 d e=é😀\\q l[0]=a,b l[1]=c | z= y==");
}

#[test]
fn json_keeps_its_types_and_lines() {
    let text = "{\n\t\"a\": {\"b\":[\"on\", null]},\n\t\"c\":\"\\ud83d\\ude00\\/\"}";
    assert_eq!(read(Format::Json, text), "a.b[0]=on a.b[1]= c=😀/");
    assert_eq!(Format::Json.parse(text.as_bytes()).unwrap()[0].properties[2].line, 3);
}

#[test]
fn a_file_as_people_save_it_reads_as_a_clean_one() {
    for (format, clean) in [
        (Format::Yml, "é: 中文\nb: |\n  x\n  y\nc: 1\n"),
        (Format::Properties, "é=中文\nb=x\\\n  y\n#---\nc=1\n"),
        (Format::Json, "{\"é\":\n\"中文\"}\n"),
    ] {
        let expected = read(format, clean);
        assert!(expected.starts_with("é=中文"));
        for text in [
            clean.replace('\n', "\r\n"),
            format!("\u{feff}{clean}"),
            clean.trim_end().into(),
            format!("\n\n{clean}\n\n"),
        ] {
            assert_eq!(read(format, &text), expected, "{text:?}");
        }
        for empty in ["", "\u{feff}", "\r\n"] {
            assert_eq!(read(format, empty), "");
        }
    }
}

#[test]
fn a_fault_has_its_line_and_quotes_no_value() {
    for (format, text, start) in [
        (Format::Yml, &b"a: 1\nb: 2\na: hunter2"[..], "f:3: the key a comes twice"),
        (Format::Yml, b"a: 1\nb: hunter2: x", "f:2: "),
        (Format::Yml, b"a: 1\nb: !hunter2", "f:2: this tag is not known"),
        (Format::Yml, b"a: 1\nb: *hunter2", "f:2: "),
        (Format::Yml, b"a: &a [*a]", "f:1: an alias stands inside its own anchor"),
        (Format::Yml, b"\nspring.config.activate.on-profile: a & b | c", "f:2: this is not a condition"),
        (Format::Properties, b"a=1\nb=hunter2\\u12", "f:2: a \\u needs"),
        (Format::Properties, b"a=1\nb=hunter2\xe9", "f:2: this is not UTF-8"),
        (Format::Json, b"{\n\"a\": hunter2}", "f:2: "),
    ] {
        let fault = fault(format, text);
        assert!(fault.starts_with(start) && !fault.contains("hunter2"), "{fault}");
    }
}

#[test]
fn a_byte_order_mark_chooses_utf_16() {
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes = Vec::from_iter("\u{feff}a: 1\nb: 订单".encode_utf16().flat_map(to_bytes));
        assert_eq!(&*Format::Yml.parse(&bytes).unwrap()[0].properties[1].text, "订单");
        assert!(fault(Format::Yml, &bytes[..bytes.len() - 1]).starts_with("f:2: this is not UTF-16"));
    }
}

#[test]
fn files_past_the_limits_are_refused() {
    let levels = |line: &dyn Fn(usize) -> String, count| {
        format!("a0: &a0 {{k: 1}}\n{}", String::from_iter((1..count).map(line)))
    };
    let laughs = levels(&|n| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(",")), 30);
    assert!(fault(Format::Yml, laughs).contains("at most 100,000 values"));
    assert!(fault(Format::Yml, levels(&|n| format!("a{n}: &a{n} [*a{}]\n", n - 1), 99)).contains("64 deep"));
    assert!(
        fault(Format::Yml, levels(&|n| format!("a{n}: &a{n} {{<<: *a{}, k{n}: 1}}\n", n - 1), 999))
            .contains("copy more")
    );
    assert!(fault(Format::Yml, format!("{}1{}", "[".repeat(99), "]".repeat(99))).contains("64 deep"));
    assert!(fault(Format::Properties, "#".repeat(MAX_FILE_BYTES + 1)).contains("2 MiB"));
}

#[test]
fn conditions_choose_documents() {
    let is_active = |condition: &str, profiles: &str| {
        let documents =
            Format::Properties.parse(format!("spring.config.activate.onProfile={condition}").as_bytes());
        let profiles = Vec::from_iter(profiles.split(',').map(String::from));
        documents.unwrap()[0].directives.as_ref().unwrap().is_active(Some(&profiles))
    };
    assert!(is_active("A, b", "a") && is_active("(a | c) & !b", "c") && is_active("!!a", "a"));
    assert!(!is_active("(a | c) & !b", "a,b") && !is_active("a & b", "a"));
}

#[test]
fn json_may_hold_characters_that_yaml_may_not() {
    let odd = "\u{7f}\u{85}\u{9f}\u{2028}\u{feff}\u{ffff}";
    assert_eq!(read(Format::Json, &format!(r#"{{"a": "{odd}"}}"#)), format!("a={odd}"));
}

#[test]
fn a_small_file_cannot_make_a_huge_group() {
    let group = |name: usize, members: usize| {
        format!("spring.profiles.group.{}={}", "g".repeat(name), "a,".repeat(members))
    };
    assert!(Format::Properties.parse(group(200, 1000).as_bytes()).is_ok());
    assert!(fault(Format::Properties, group(100_000, 1000)).contains("at most 200 bytes"));
    assert!(fault(Format::Properties, group(200, 100_000)).contains("at most 1,000"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn a_fault_is_on_a_line_of_the_file(text in r#"([a0é:=,.&*!#\\\[\]{}"\n -]|<<|\\u|---|spring.profiles){0,24}"#) {
        for format in [Format::Yml, Format::Properties, Format::Json] {
            if let Err(fault) = format.parse(text.as_bytes()) {
                prop_assert!((1..=text.split('\n').count() + 1).contains(&(fault.line as usize)));
            }
        }
    }
}

#[test]
fn a_json_key_that_is_too_long_is_refused_by_that_name() {
    let parse = |length| Format::Json.parse(format!(r#"{{"{}": 1}}"#, "k".repeat(length)).as_bytes());
    assert!(parse(1000).is_ok());
    assert_eq!(parse(1100).unwrap_err().cause, "a key has at most 1,024 characters");
}
