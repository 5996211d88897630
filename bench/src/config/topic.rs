//! The one document that is changed and watched, in each server's protocol.

use anyhow::{Result, ensure};
use bytes::Bytes;

use super::proto;
use super::repository::{Document, Values};
use crate::{etcd, message};

const NAME: &str = "orders";

#[derive(Clone, Copy)]
pub enum Topic {
    Weft,
    Etcd,
}

/// One version of the document. All have about the same size.
pub struct Version {
    pub yaml: String,
    values: Values,
}

impl Version {
    pub fn new(number: usize) -> Self {
        let document = Document::own(&format!("{NAME}-v{number:08}"));
        Self { yaml: document.yaml(), values: document.values().collect() }
    }
}

impl Topic {
    /// The method and its request.
    pub fn change(self, version: &Version) -> (&'static str, Bytes) {
        let content = version.yaml.clone();
        match self {
            Self::Weft => (
                proto::PUBLISH,
                message::encode(&proto::PublishRequest { name: format!("{NAME}.yml"), content }),
            ),
            Self::Etcd => (
                etcd::PUT,
                message::encode(&etcd::PutRequest { key: NAME.into(), value: content.into(), lease: 0 }),
            ),
        }
    }

    /// The method and its request. Both servers answer once when the watch is in place.
    pub fn watch(self) -> (&'static str, Bytes) {
        match self {
            Self::Weft => (
                proto::WATCH,
                message::encode(&proto::Query { application: NAME.into(), profiles: Vec::new() }),
            ),
            Self::Etcd => {
                let create_request = etcd::Keys { key: NAME.into(), range_end: String::new() };
                (etcd::WATCH, message::encode(&etcd::WatchRequest { create_request }))
            }
        }
    }

    pub fn check(self, pushed: &[u8], version: &Version) -> Result<()> {
        let is_right = match self {
            Self::Weft => message::decode::<proto::Config>(pushed)?.properties == version.values,
            Self::Etcd => {
                let events = message::decode::<etcd::WatchResponse>(pushed)?.events;
                matches!(&events[..], [event] if event.kv.value == version.yaml.as_bytes())
            }
        };
        ensure!(is_right, "a watcher got the wrong content");
        Ok(())
    }
}
