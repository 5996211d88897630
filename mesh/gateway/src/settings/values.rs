//! The small values of the gateway's settings, each checked as it is read.

use std::{collections::BTreeMap, fmt, fs::File, io::Read, marker::PhantomData, sync::Arc};

use http::{HeaderName, HeaderValue, Method};
use serde::{
    Deserialize, Deserializer,
    de::{
        self, IntoDeserializer,
        value::{MapAccessDeserializer, SeqAccessDeserializer},
    },
};
use weft_client::schema::Schema;
use weft_proto::{ServiceName, discovery::Protocol};
use weft_wire::Address;

const MAX_DESCRIPTOR_BYTES: u64 = 16 << 20;

/// `HOST:PORT` for gRPC, `http://HOST:PORT` for HTTP/1.1, or `h2c://HOST:PORT` for plain HTTP/2.
/// `grpcs://` and `https://` are the first two over TLS.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct FixedAddress {
    pub(crate) address: Address,
    pub(crate) protocol: Protocol,
    pub(crate) is_tls: bool,
}

impl TryFrom<String> for FixedAddress {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (scheme, address) = text.trim().split_once("://").unwrap_or(("grpc", &text));
        let (protocol, is_tls) = match &*scheme.to_ascii_lowercase() {
            "grpc" => (Protocol::Grpc, false),
            "grpcs" => (Protocol::Grpc, true),
            "http" => (Protocol::Http, false),
            "https" => (Protocol::Http, true),
            "h2c" => (Protocol::H2c, false),
            _ => {
                return Err(
                    "an address starts with http://, https://, h2c://, grpcs:// or nothing".to_owned()
                );
            }
        };
        let address = address.trim_end_matches('/');
        let address = if is_tls { Address::with_default_port(address, 443) } else { address.parse() };
        Ok(Self { address: address.map_err(|error| error.to_string())?, protocol, is_tls })
    }
}

impl fmt::Display for FixedAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.protocol {
            Protocol::Http if self.is_tls => write!(f, "https://{}", self.address),
            _ if self.is_tls => write!(f, "grpcs://{}", self.address),
            Protocol::Http => write!(f, "http://{}", self.address),
            Protocol::H2c => write!(f, "h2c://{}", self.address),
            _ => self.address.fmt(f),
        }
    }
}

/// Declares a value that is read from a text.
macro_rules! parsed {
    ($(#[$doc:meta] $name:ident($inner:ty) = $parse:expr;)*) => {$(
        #[$doc]
        #[derive(Clone, Debug, PartialEq, Deserialize)]
        #[serde(try_from = "String")]
        pub(crate) struct $name(pub(crate) $inner);

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                let parse: fn(&str) -> Result<$inner, String> = $parse;
                parse(text.trim()).map(Self)
            }
        }
    )*};
}

parsed! {
    /// The name of a header.
    Header(HeaderName) = |text| text.parse().map_err(|_| format!("{text:?} is not the name of a header"));
    /// The value of a header. It can be a secret, so errors do not repeat it.
    Value(HeaderValue) = |text| text.parse().map_err(|_| "a header's value has no control characters".to_owned());
    /// An HTTP method.
    HttpMethod(Method) = |text| text.to_ascii_uppercase().parse().map_err(|_| "expected an HTTP method such as GET".to_owned());
    /// The name of a gRPC status.
    GrpcCode(tonic::Code) = |text| weft_wire::grpc::code_named(text).ok_or("expected a gRPC status such as unavailable".to_owned());
    /// The path of a `FileDescriptorSet`, read as the settings are.
    Descriptors(Arc<Schema>) = read_descriptors;
}

impl Eq for Header {}

impl Ord for Header {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.as_str().cmp(other.0.as_str())
    }
}

impl PartialOrd for Header {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

fn read_descriptors(path: &str) -> Result<Arc<Schema>, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_DESCRIPTOR_BYTES + 1).read_to_end(&mut bytes));
    let length = read.map_err(|error| format!("cannot read {path}: {error}"))?;
    let schema = Schema::of_sets(&[&bytes])
        .ok()
        .filter(|schema| length as u64 <= MAX_DESCRIPTOR_BYTES && schema.services().next().is_some());
    schema.map(Arc::new).ok_or(format!("{path} is not a FileDescriptorSet with a service, of up to 16 MiB"))
}

/// Reads one text with `.0`, and a list or a map as a `T`.
struct TextOr<T, Item>(fn(Item) -> T, PhantomData<Item>);

impl<'de, T: Deserialize<'de>, Item: Deserialize<'de>> de::Visitor<'de> for TextOr<T, Item> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("one text, or several")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        Item::deserialize(text.into_deserializer()).map(self.0)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<T, A::Error> {
        T::deserialize(SeqAccessDeserializer::new(items))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, entries: A) -> Result<T, A::Error> {
        T::deserialize(MapAccessDeserializer::new(entries))
    }
}

/// For `deserialize_with`: a list, whose brackets may be left out around one item.
pub(crate) fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    deserializer.deserialize_any(TextOr(|item| vec![item], PhantomData))
}

/// For `deserialize_with`: one service, or several with their weights.
pub(super) fn weights<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<ServiceName, u32>, D::Error> {
    let one = |service| weft_proto::units::Names(BTreeMap::from([(service, 1)]));
    deserializer.deserialize_any(TextOr(one, PhantomData)).map(|weights| weights.0)
}

/// For `deserialize_with`: a key that guards must not count as left out when its value is.
pub(super) fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// Like [`list`], for a key that can be left out.
pub(super) fn some_list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<Vec<T>>, D::Error> {
    list(deserializer).map(Some)
}
