//! Weft's messages as JSON, for the console and for `--json`.

use std::sync::LazyLock;

use prost::Name;
use prost_reflect::{DescriptorPool, DynamicMessage, SerializeOptions};
use serde_json::Value;

pub(crate) static POOL: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(weft_proto::DESCRIPTORS).expect("the build compiled them"));

/// Protobuf's JSON, with default values written out.
pub fn of<T: Name>(message: &T) -> Value {
    let decode = |kind| DynamicMessage::decode(kind, &*message.encode_to_vec()).ok();
    POOL.get_message_by_name(&T::full_name()).and_then(decode).as_ref().map(of_dynamic).unwrap_or_default()
}

pub(crate) fn of_dynamic(message: &DynamicMessage) -> Value {
    let options = SerializeOptions::new().skip_default_fields(false);
    message.serialize_with_options(serde_json::value::Serializer, &options).unwrap_or_default()
}
