//! Values as people write them in a settings file.

use std::{collections::BTreeMap, fmt, marker::PhantomData, time::Duration};

use serde::{
    Deserialize, Deserializer,
    de::{self, Error},
};

/// Longer times would overflow a clock, and no setting needs them.
const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

/// Reads a time such as `250ms`, `1.5s` or `1h 30m`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    Some(parse_any_duration(text)?)
        .filter(|&time| time <= LONGEST)
        .ok_or("a time is at most a year".to_owned())
}

/// The same, for a time whose limit is checked elsewhere.
pub fn parse_any_duration(text: &str) -> Result<Duration, String> {
    // To humantime a capital M is a month. People who write one here mean minutes.
    let text = text.trim().to_ascii_lowercase();
    // It panics on a sum of exactly 2^64 seconds, which a short text of short numbers cannot reach.
    let is_small =
        text.len() <= 64 && text.split(char::is_alphabetic).all(|number| number.trim().len() <= 11);
    let parsed = is_small.then(|| humantime::parse_duration(&text).ok()).flatten();
    parsed.ok_or_else(|| "expected a time with its unit, such as 250ms, 5s or 10m".to_owned())
}

/// For `deserialize_with`, on a `Duration` or an `Option` of one.
pub fn duration<'de, D: Deserializer<'de>, T: From<Duration>>(deserializer: D) -> Result<T, D::Error> {
    parse_duration(&String::deserialize(deserializer)?).map(T::from).map_err(D::Error::custom)
}

/// Like [`duration`], but refuses zero.
pub fn positive_duration<'de, D: Deserializer<'de>, T: From<Duration>>(
    deserializer: D,
) -> Result<T, D::Error> {
    match duration(deserializer)? {
        Duration::ZERO => Err(D::Error::custom("the time must be more than zero")),
        duration => Ok(T::from(duration)),
    }
}

/// For `deserialize_with`: a number of bytes, or a size such as `64KiB`.
pub fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    let size = String::deserialize(deserializer)?.parse::<bytesize::ByteSize>().ok();
    size.and_then(|size| usize::try_from(size.as_u64()).ok())
        .filter(|&size| size > 0)
        .ok_or_else(|| D::Error::custom("expected a size above zero, such as 64KiB or 512MiB"))
}

/// Like [`duration`], for a field of a policy.
pub fn policy_duration<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<prost_types::Duration>, D::Error> {
    duration(deserializer).map(|duration: Duration| duration.try_into().ok())
}

/// For `deserialize_with`: the kind of a wait, by its name.
pub fn wait_kind<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i32, D::Error> {
    let name = format!("WAIT_KIND_{}", String::deserialize(deserializer)?.to_ascii_uppercase());
    let expected =
        || D::Error::custom("expected none, fixed, random, incrementing, exponential or fibonacci");
    crate::discovery::WaitKind::from_str_name(&name).map(Into::into).ok_or_else(expected)
}

/// For `deserialize_with`: a section whose lines are all commented out is the same as none.
pub fn section<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Reads a section that turns something on by being there, also when it is left blank.
pub fn present_section<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    section(deserializer).map(Some)
}

/// For `deserialize_with`: a [`section`] whose keys ignore letter case, so that two spellings of one are refused.
pub fn names<'de, D: Deserializer<'de>, K: Deserialize<'de> + Ord, V: Deserialize<'de>>(
    deserializer: D,
) -> Result<BTreeMap<K, V>, D::Error> {
    Ok(Option::<Names<K, V>>::deserialize(deserializer)?.map(|names| names.0).unwrap_or_default())
}

/// A map that refuses a key that comes twice.
pub struct Names<K, V>(pub BTreeMap<K, V>);

impl<'de, K: Deserialize<'de> + Ord, V: Deserialize<'de>> Deserialize<'de> for Names<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(NamesVisitor(PhantomData))
    }
}

struct NamesVisitor<K, V>(PhantomData<(K, V)>);

impl<'de, K: Deserialize<'de> + Ord, V: Deserialize<'de>> de::Visitor<'de> for NamesVisitor<K, V> {
    type Value = Names<K, V>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("names with their values")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut names = BTreeMap::new();
        while let Some((name, value)) = entries.next_entry()? {
            if names.insert(name, value).is_some() {
                return Err(A::Error::custom("a name comes twice: letter case does not tell names apart"));
            }
        }
        Ok(Names(names))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_that_overflows_is_refused() {
        assert!(parse_any_duration("18446744073709551615s 1000000000ns").is_err());
        assert_eq!(parse_duration("31622400000ms"), Ok(LONGEST));
    }
}
