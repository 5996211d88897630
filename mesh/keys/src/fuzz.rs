use weft_fuzz::Parser;

use crate::{Cipher, KeyKind, KeyRing, SpringKey};

#[test]
fn keys() {
    weft_fuzz::run([ciphertexts(), key_files()]);
}

fn key(id: &str, kind: &str, state: &str) -> String {
    format!(r#"{{"id":"{id}","kind":"{kind}","state":"{state}","material":"{}"}}"#, id.repeat(32))
}

fn file(keys: [String; 2]) -> String {
    format!(r#"{{"format":1,"keys":[{}]}}"#, keys.join(","))
}

/// No change gives a value of Weft's another text or owner.
fn ciphertexts() -> Parser {
    let ring = file([key("a0", "shared", "active"), key("a1", "pair", "standby")]).parse().unwrap();
    let cipher = Cipher { ring, spring: Some(SpringKey::new("foo", &SpringKey::DEFAULT_SALT)) };
    let seeds = [
        cipher.encrypt("orders", "hunter2").unwrap(),
        "{cipher}{key:a}682bc583f4641835fa2db009355293665d2647dade3375c0ee201de2a49f7bda".to_owned(),
    ];
    Parser::of_text("ciphertexts", &seeds, "{cipher} weft1: : { } = a1 A0 application", move |text| {
        let value = cipher.decrypt(text).ok()?;
        assert!(value.application.is_none_or(|owner| owner == "orders" && value.plaintext == "hunter2"));
        Some(())
    })
}

/// A ring that loads can be saved, and decrypts what it encrypts.
fn key_files() -> Parser {
    let seeds = [file([key("a0", "pair", "standby"), key("a1", "shared", "active")])];
    Parser::of_text("key files", &seeds, r#"{ } [ ] , : a0 A active retired public "id":"#, |text| {
        let ring: KeyRing = text.parse().ok()?;
        assert_eq!(ring.to_json().parse::<KeyRing>().unwrap(), ring);
        // Pairs are slow in a debug build.
        ring.active().ok().filter(|key| key.kind == KeyKind::Shared)?;
        let cipher = Cipher { ring, spring: None };
        assert_eq!(cipher.decrypt_for(&["a"], &cipher.encrypt("a", "b").unwrap()).unwrap(), "b");
        Some(())
    })
}
