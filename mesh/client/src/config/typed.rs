//! Turns a message of the watch into the application's type.

use serde::de::DeserializeOwned;
use serde_saphyr::{MessageFormatter, UserMessageFormatter};
use weft_keys::Cipher;
use weft_proto::config::WatchResponse;

use super::{Value, Values};

/// With a cipher, the server has left decrypting and the placeholders to this side.
pub(super) fn finish<'a>(
    message: &'a WatchResponse,
    cipher: Option<&Cipher>,
    application: &str,
) -> Result<Values<'a>, weft_proto::Error> {
    let values = message.properties.iter().map(|(key, text)| {
        let (kind, is_secret) =
            message.origins.get(key).map(|origin| (origin.kind(), origin.secret)).unwrap_or_default();
        (&**key, Value { is_secret, ..Value::new(text, kind) })
    });
    let mut values = Values(values.collect());
    if let Some(cipher) = cipher {
        values.decrypt(
            cipher,
            &Vec::from_iter(application.split(',').map(|name| name.trim().to_lowercase())),
        )?;
        values.resolve()?;
    }
    Ok(values)
}

/// A text is taken where a number or a boolean is wanted, since `.properties` files have nothing else.
pub(super) fn deserialize<T: DeserializeOwned>(
    values: &Values<'_>,
    message: &WatchResponse,
) -> Result<T, String> {
    // The server has bounded the size.
    let options = serde_saphyr::options! { with_snippet: false, coerce_quoted_scalars: true, budget: None };
    let (json, mut key) = (values.nest().to_string(), String::new());
    let typed = serde_saphyr::with_deserializer_from_str_with_options(&json, options, |deserializer| {
        serde_path_to_error::deserialize(deserializer).map_err(|error| {
            key = error.path().to_string();
            error.into_inner()
        })
    });
    typed.map_err(|error| {
        let cause = UserMessageFormatter.format_message(&error);
        // serde quotes the value that it cannot use.
        let mut secrets = values.0.values().filter(|value| value.is_secret && !value.text.is_empty());
        let could_leak = values.0.get(&*key).is_some_and(|value| value.is_secret)
            || secrets.any(|secret| cause.contains(&*secret.text));
        let cause = if could_leak { "an encrypted value does not fit its type" } else { &cause };
        match (message.origins.get(&key), &*key) {
            (Some(origin), _) => format!("{}:{}: {key}: {cause}", origin.file, origin.line),
            (None, "" | "." | "?") => cause.to_owned(),
            (None, _) => format!("{key}: {cause}"),
        }
    })
}

#[cfg(test)]
mod tests {
    use weft_proto::config::{Origin, ValueKind};

    use super::*;

    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Shop {
        port: u16,
        name: String,
        open: bool,
        hosts: Vec<String>,
        note: Option<String>,
    }

    fn read(port: &str, secret: bool) -> Result<Shop, String> {
        let mut message = WatchResponse::default();
        for (key, text, kind) in [
            ("port", port, ValueKind::Unspecified),
            ("name", "12", ValueKind::Number),
            ("open", "true", ValueKind::Unspecified),
            ("hosts", "", ValueKind::EmptyList),
            ("note", "null", ValueKind::Unspecified),
        ] {
            let origin =
                Origin { file: "shop.yml".into(), line: 3, kind: kind.into(), secret, ..Origin::default() };
            message.properties.insert(key.into(), text.into());
            message.origins.insert(key.into(), origin);
        }
        deserialize(&finish(&message, None, "shop").unwrap(), &message)
    }

    #[test]
    fn values_are_converted_to_the_type_of_their_field() {
        let expected =
            Shop { port: 80, name: "12".into(), open: true, hosts: Vec::new(), note: Some("null".into()) };
        assert_eq!(read("80", false), Ok(expected));
    }

    #[test]
    fn a_value_that_does_not_fit_is_named_with_its_place_but_a_secret_is_not_shown() {
        assert!(read("eighty", false).unwrap_err().starts_with("shop.yml:3: port: "));
        assert_eq!(
            read("hunter2", true).unwrap_err(),
            "shop.yml:3: port: an encrypted value does not fit its type"
        );
    }
}
