use std::{fmt::Write, sync::Arc};

use bytes::Bytes;
use serde_json::{Value, json};
use weft_fuzz::{Parser, fields};
use weft_proto::config::ValueKind;

use crate::{
    format::{Document, Format},
    hidden::shown,
    merge::Merged,
    search::{Folder, SearchPaths, normalize},
    select::Chosen,
    source::Remote,
    spring::{fuzz::routes, render},
    tree::File,
};

#[test]
fn config_files() {
    weft_fuzz::run([yaml(), json(), properties(), escaped_properties(), scalars()]);
}

#[test]
fn config_requests() {
    weft_fuzz::run([routes(), secrets(), search_paths(), conditions(), remotes()]);
}

fn pairs(documents: &[Document]) -> Vec<(&str, &str)> {
    documents.iter().flat_map(|document| &document.properties).map(|own| (&*own.key, &*own.text)).collect()
}

/// A file is read and merged, and what is then served as YAML and as JSON has the same values.
fn serve(format: Format, bytes: &[u8]) -> Option<()> {
    let file = Arc::new(File::config("a", format, Ok(Bytes::copy_from_slice(bytes))));
    if let Some(fault) = &file.fault {
        assert!(fault.line as usize <= bytes.len() + 1 && fault.cause.len() < 600, "{fault:?}");
    }
    let documents = file.documents.as_ref()?;
    let groups = documents.iter().flat_map(|document| &document.directives).flat_map(|own| &own.groups);
    assert!(groups.map(|(group, member)| group.len() + member.len()).sum::<usize>() < 8 << 20);
    let chosen = (0..documents.len()).map(|index| Chosen { source: "git", file: file.clone(), index });
    let chosen = Vec::from_iter(chosen);
    let values = Merged::of(&chosen).values();
    // Long keys above many values are slow, but within the limits of a file.
    if values.0.keys().map(|key| key.len()).sum::<usize>() > 1 << 17 {
        return Some(());
    }
    let [as_yaml, as_json] = [Format::Yml, Format::Json].map(|format| {
        let text = render::merged(values.clone(), format);
        let documents = format.parse(text.as_bytes()).inspect_err(|fault| {
            let is_limit = ["deep", "at most", "condition"].iter().any(|word| fault.cause.contains(word));
            assert!(is_limit, "{fault:?} in {text:.300}");
        });
        Some(Vec::from_iter(pairs(&documents.ok()?).into_iter().map(|(_, text)| text.to_owned())))
    });
    assert!(as_yaml.zip(as_json).is_none_or(|(yaml, json)| yaml == json));
    Some(())
}

fn yaml() -> Parser {
    let seeds = [
        "a:\n  b: [1, on, {c: ~}]\n  'd.e': \"x\\n\"\n  80: |\n    text\nl:\n- - 0x1F\n- []\n",
        "x: &x {a: 1, b: [2]}\ny: {<<: [*x], a: *x}\n---\nx: {b: 3}\n? k\n: >-\n  v\n",
        "o: !!omap [a: 1, b: 2]\ns: !!set {a, b}\nf: !!float 3\nb: !!binary YQ==\n",
        "spring:\n  config.import: optional:a.yml,b/\n  profiles.group.g: a,b\n---\nspring.profiles: a & !b\n",
    ];
    let words =
        ": - ? , [ ] { } # ' | > . &x *x <<: \n--- \n... !!str !!int !!null !!omap !!set [0] '' document";
    Parser::of_bytes("YAML", &seeds, words, |bytes| serve(Format::Yml, bytes))
}

/// Whatever serde_json takes is read, with the same texts.
fn json() -> Parser {
    fn texts(value: &Value) -> Vec<&str> {
        match value {
            Value::String(text) => vec![text],
            Value::Array(items) => items.iter().flat_map(texts).collect(),
            Value::Object(members) => members.values().flat_map(texts).collect(),
            _ => Vec::new(),
        }
    }
    let seeds =
        [r#"{"a": {"b": ["on", null, -1.5e3]}, "c":"\ud83d\ude00\/ x"}"#, "[\n\t{\"k\"\t:true},\"\"]"];
    Parser::of_text("JSON", &seeds, r#"{ } [ ] , : "k": \u0000 \n \b # --- 1E5 -0 null"#, |text| {
        let own = Format::Json.parse(text.as_bytes());
        let reference = serde_json::from_str::<Value>(text).ok()?;
        let own = own.inspect_err(|fault| {
            assert!(["deep", "twice", "at most"].iter().any(|word| fault.cause.contains(word)), "{fault:?}");
        });
        let own = own.ok()?;
        let all = own.iter().flat_map(|document| &document.properties);
        let own = all.filter(|own| own.kind == ValueKind::Unspecified).map(|own| &*own.text);
        let expected = foldhash::HashSet::from_iter(texts(&reference));
        own.for_each(|text| assert!(expected.contains(text), "{text:?}"));
        Some(())
    })
}

fn properties() -> Parser {
    let seeds = [
        "a.b=1\nb : x\\\n  y\n# c\nd\\ e \\u00e9\\ud83d\\ude00\nl[]=a\\,b, c\n",
        "m[0][0].x=1\nm[x.y]=2\nm.x=3\n#---\nm.x.y=4\n[n].o=5\nn.o.p=6",
        "spring.profiles.group.g=a,b,c\nspring.profiles.include[0]=g\nspring.config.import=${x}.yml",
    ];
    let words = "= : . , [ ] [] [0] [0][0] [1] \\\n \\u \\ud83d \n#---\n ! # \u{c} \nm. \nm.x";
    Parser::of_bytes(".properties", &seeds, words, |bytes| serve(Format::Properties, bytes))
}

/// What is written as Java's `Properties.store` does is read back.
fn escaped_properties() -> Parser {
    Parser::of_text("escaped .properties", &["a b¦ c:d\\"], "= : # ! \\u \u{c} ¦", |text| {
        let [key, value] = fields(text);
        let escape = |text: &str| {
            let mut escaped = String::new();
            for unit in text.encode_utf16() {
                let _ = match u8::try_from(unit).map(char::from) {
                    Ok(c @ (' ' | '=' | ':' | '#' | '!' | '\\')) => write!(escaped, "\\{c}"),
                    Ok(c @ '!'..='~') => write!(escaped, "{c}"),
                    _ => write!(escaped, "\\u{unit:04X}"),
                };
            }
            escaped
        };
        (!key.is_empty() && !key.ends_with("[]")).then(|| {
            let documents = Format::Properties.parse(format!("{}={}", escape(key), escape(value)).as_bytes());
            assert_eq!(pairs(&documents.unwrap()), [(key, value)]);
        })
    })
}

/// A number is one in JSON too, and every value is the same when it is read again.
fn scalars() -> Parser {
    let seeds = ["0x1F", "-0b11", "0123", "1_000", "1:30:59.5", "1.0e10", "+.5E-3", "!!float 3", "Off"];
    Parser::of_text("scalars", &seeds, "_ : . e E - + 0x 0b 9 59 .inf .nan e308 e-324", |text| {
        let read = |text: &str| {
            let documents = Format::Yml.parse(format!("a: {text}").as_bytes()).ok()?;
            documents.first()?.properties.first().map(|own| (own.text.clone(), own.kind))
        };
        let (text, kind) =
            read(text).filter(|own| matches!(own.1, ValueKind::Number | ValueKind::Boolean))?;
        serde_json::from_str::<serde::de::IgnoredAny>(&text).unwrap();
        assert_eq!(read(&text), Some((text, kind)));
        Some(())
    })
}

/// No text around a password brings it to light.
fn secrets() -> Parser {
    let seeds = ["jdbc:¦db/shop?user=a&b=c", "amqp://a:b@mq/?token=c,¦mq2", r#"{"a": "${B:¦}"}"#];
    Parser::of_text("secrets", &seeds, ":// @ : = & ? / ' password key token= {cipher} ¦", |text| {
        let [before, after] = fields(text);
        for secret in ["x://me:s3cr3t@", "x://:a@s3cr3t@", "password=s3cr3t", r#""api-key" : "s3cr3t""#] {
            let text = format!("{before}{secret}{after}");
            let shown = shown("url", &text, ValueKind::Unspecified);
            assert!(!shown.contains("s3cr3t") && shown.len() <= text.len() + 16, "{shown}");
        }
        Some(())
    })
}

/// No path leaves the source, and the JSON of each folder that is searched is read.
fn search_paths() -> Parser {
    let seeds = ["{application}, teams/*/{profile}", "./a/../{label}/**", "x-{application}-{profile}/[ab]?"];
    Parser::of_text("search paths", &seeds, "/ . .. , * ** ? [ ] ! {application} {profile} {label}", |text| {
        if let Some(normal) = normalize("a/b", text).filter(|normal| !normal.is_empty()) {
            assert!(normal.split('/').all(|segment| !["", ".", ".."].contains(&segment)));
            assert_eq!(normalize("", &normal), Some(normal));
        }
        let paths: SearchPaths = serde_json::from_value(json!(text)).ok()?;
        let folders = paths.folders(&["orders".into()], &["prod".into()], "feat/x");
        for folder in folders.iter().filter(|folder| !folder.is_pattern()).map(Folder::fixed_start) {
            assert!(folder.split('/').all(|segment| segment != ".."));
            let path = format!("{folder}/a.json");
            assert!(paths.format_of(path.trim_start_matches('/')).is_some(), "{folder}");
        }
        Some(())
    })
}

/// Brackets change nothing, and `!` turns a condition round.
fn conditions() -> Parser {
    Parser::of_text("conditions", &["a", "(a | c) & !b", "!(A & (b | !c))"], "( ) & | ! a b c", |text| {
        let holds = |condition: String| {
            let file = format!("spring.profiles={}", condition.replace(['\\', '\n', '\r', ','], ""));
            let documents = Format::Properties.parse(file.as_bytes()).ok()?;
            Some(documents[0].directives.as_ref()?.is_active(Some(&["a".into(), "c".into()])))
        };
        let plain = holds(text.into())?;
        assert_eq!((holds(format!("({text})"))?, holds(format!("!({text})"))?), (plain, !plain));
        Some(())
    })
}

/// A URL's password is never shown.
fn remotes() -> Parser {
    let seeds = ["https://me¦example.test/a.git", "ssh://git¦[::1]:22/a", "git¦example.test:a", "file:¦/a"];
    Parser::of_text("git remotes", &seeds, ":// :: : @ / [ ] ? # - %40 ext file: http", |text| {
        let [before, after] = fields(text);
        let text = format!("{before}:s3cr3t@{after}");
        let remote = Remote::try_from(text.clone()).ok()?;
        let url = url::Url::parse(&text).ok().filter(|_| text.contains("://"));
        if url.is_some_and(|url| url.password().is_some_and(|password| password.contains("s3cr3t"))) {
            assert!(!format!("{remote:?}").contains("s3cr3t"), "{remote:?}");
        }
        Some(())
    })
}
