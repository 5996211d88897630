//! The shapes in which config is served.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use weft_client::config::Values;
use weft_keys::Cipher;
use weft_proto::{
    Encoded, Error,
    config::{GetConfigResponse, Origin},
};

use crate::{catalog::Choice, format::Format, hidden, merge::Merged, query::Asked, spring::render};

/// Everything that a reply depends on, besides the sources.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Read {
    pub(crate) asked: Asked,
    pub(crate) shape: Shape,
    pub(crate) keep_encrypted: bool,
    pub(crate) keep_placeholders: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Shape {
    /// A `GetConfigResponse`.
    Message { with_origins: bool, hides_secrets: bool },
    /// Spring's list of sources.
    Environment { with_origins: bool },
    /// One merged file.
    Merged(Format),
    /// The file at a path.
    File(String),
    /// No body.
    Version,
}

pub(crate) struct Reply {
    pub(crate) body: Bytes,
    /// Empty for a plain file.
    pub(crate) version: String,
}

impl Read {
    pub(crate) fn text_bytes(&self) -> usize {
        let Asked { application, profiles, label, .. } = &self.asked;
        application.len()
            + profiles.len()
            + label.len()
            + if let Shape::File(path) = &self.shape { path.len() } else { 0 }
    }
}

/// An encoded `GetConfigResponse` or `WatchResponse`, marked if it is stale. Protobuf merges what is appended.
pub(crate) fn marked(body: Bytes, stale: bool) -> Encoded {
    let mark = || GetConfigResponse { stale, ..Default::default() }.encode_to_vec();
    Encoded(if stale { [&*body, &mark()].concat().into() } else { body })
}

/// With no cipher, values stay encrypted.
pub(crate) fn decrypted<'a>(
    merged: &Merged<'a>,
    choice: &Choice,
    cipher: Option<&Cipher>,
) -> Result<Values<'a>, Error> {
    let mut values = merged.values();
    if let Some(cipher) = cipher {
        values.decrypt(cipher, &choice.query.applications)?;
    }
    Ok(values)
}

fn hide_secrets<'a>(merged: &Merged<'a>, values: &mut Values<'a>) {
    for ((_, property), value) in merged.0.iter().zip(values.0.values_mut()) {
        value.text = hidden::shown(&property.key, &property.text, property.kind);
        value.is_secret = value.text != *property.text;
    }
}

fn origins(merged: &Merged<'_>, values: &Values<'_>, choice: &Choice) -> BTreeMap<String, Origin> {
    let each = merged.0.iter().zip(values.0.values()).map(|((from, property), value)| {
        let origin = Origin {
            source: from.source.into(),
            file: from.file.path.to_string(),
            line: property.line,
            kind: property.kind.into(),
            secret: value.is_secret,
            rank: choice.documents.element_offset(from).unwrap_or_default() as u32,
        };
        (property.key.to_string(), origin)
    });
    each.collect()
}

/// For every shape but a plain file.
pub(crate) fn make(read: &Read, choice: &Choice, cipher: Option<&Cipher>) -> Result<Reply, Error> {
    let merged = Merged::of(&choice.documents);
    let (version, mut values) = (merged.version(), decrypted(&merged, choice, cipher)?);
    if !read.keep_placeholders {
        values.resolve()?;
    }
    let mut body = match read.shape {
        Shape::Message { with_origins, hides_secrets } => {
            if hides_secrets {
                hide_secrets(&merged, &mut values);
            }
            let origins = if with_origins { origins(&merged, &values, choice) } else { BTreeMap::new() };
            let properties =
                values.0.into_iter().map(|(key, value)| (key.to_owned(), value.text.into_owned())).collect();
            GetConfigResponse {
                properties,
                origins,
                version: version.clone(),
                commit: choice.commit.clone(),
                stale: false,
            }
            .encode_to_vec()
        }
        Shape::Environment { with_origins } => {
            render::environment(&read.asked, choice, cipher, with_origins).into()
        }
        Shape::Merged(format) => render::merged(values, format).into(),
        Shape::File(_) | Shape::Version => Vec::new(),
    };
    body.shrink_to_fit();
    Ok(Reply { body: body.into(), version })
}
