//! Topics and receipts.

use std::{borrow::Borrow, fmt, ops::Deref, str::FromStr, sync::Arc};

use bytes::Bytes;
use weft_proto::{Error, ErrorKind};

const MAX_TOPIC_BYTES: usize = 128;
pub(crate) const MAX_ID_BYTES: usize = 512;

/// In lower case. It is safe in a Redis key, a receipt and an announcement.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct TopicName(Arc<str>);

/// One delivery of a job, as `TOPIC:TOKEN:ID`.
pub(crate) struct Receipt<'a> {
    pub(crate) topic: &'a str,
    pub(crate) token: i64,
    pub(crate) id: &'a str,
}

pub(crate) fn bad(cause: impl Into<std::borrow::Cow<'static, str>>) -> Error {
    ErrorKind::BadRequest.because(cause)
}

pub(crate) fn job_id(text: String) -> Result<Bytes, Error> {
    match text.len() {
        1..=MAX_ID_BYTES => Ok(text.into()),
        length => Err(bad(format!("id: from 1 to {MAX_ID_BYTES} bytes, not {length}"))),
    }
}

impl FromStr for TopicName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if !(1..=MAX_TOPIC_BYTES).contains(&text.len()) {
            return Err(bad(format!("topic: from 1 to {MAX_TOPIC_BYTES} characters, not {}", text.len())));
        }
        if !text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
            return Err(bad(format!("topic: {text:?} is not a name: use letters, digits, `-`, `_` and `.`")));
        }
        Ok(Self(text.to_ascii_lowercase().into()))
    }
}

impl TryFrom<String> for TopicName {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl Deref for TopicName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for TopicName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for TopicName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl<'a> Receipt<'a> {
    pub(crate) fn new_token() -> i64 {
        // The low bits of a UUID are from the system's generator.
        1 + (uuid::Uuid::new_v4().as_u128() & ((1 << 52) - 1)) as i64
    }

    pub(crate) fn parse(text: &'a str) -> Result<Self, Error> {
        let read = || {
            let (topic, rest) = text.split_once(':')?;
            let (token, id) = rest.split_once(':')?;
            // To a store, the token 0 means any.
            let token = i64::from_str_radix(token, 16).ok().filter(|token| (1..=1 << 52).contains(token))?;
            (1..=MAX_ID_BYTES).contains(&id.len()).then_some(Self { topic, token, id })
        };
        read().ok_or_else(|| bad("this is not the receipt of a delivery"))
    }
}

impl fmt::Display for Receipt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{:x}:{}", self.topic, self.token, self.id)
    }
}
