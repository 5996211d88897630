//! Makes a request's messages from its body, its path and its query. Errors are for the caller.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use percent_encoding::percent_decode_str;
use prost_reflect::{
    DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, MethodDescriptor, ReflectMessage,
};
use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value, json};
use weft_wire::grpc;

use super::{api::Binding, printer::Printer};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// Of a field's path in a query. A type can hold itself.
const MAX_DEPTH: usize = 32;

pub(super) struct Request {
    pub(super) method: MethodDescriptor,
    pub(super) binding: Option<(Arc<Binding>, Vec<String>)>,
    pub(super) query: String,
}

impl Request {
    /// The framed messages.
    pub(super) fn encode(&self, body: &[u8], printer: &Printer) -> Result<Bytes, String> {
        let (body, mut framed) = (body.strip_prefix(BYTE_ORDER_MARK).unwrap_or(body), Vec::new());
        if !self.method.is_client_streaming() {
            self.put(&mut framed, body, printer)?;
            return Ok(framed.into());
        }
        let (mut values, mut start, mut count) =
            (Deserializer::from_slice(body).into_iter::<IgnoredAny>(), 0, 0);
        let in_path = self.binding.iter().flat_map(|(_, values)| values);
        let url_bytes = self.query.len() + in_path.map(String::len).sum::<usize>();
        while values.next().transpose().map_err(|error| format!("the body is not JSON: {error}"))?.is_some() {
            let text = &body[std::mem::replace(&mut start, values.byte_offset())..start];
            count += 1;
            self.put(&mut framed, text, printer).map_err(|cause| format!("message {count}: {cause}"))?;
            // The path and the query are read for each message, also if they add nothing to it.
            if framed.len().max(count * url_bytes) > 4 * (super::MAX_REQUEST_MIB << 20) {
                return Err("the messages come to more than 16 MiB".to_owned());
            }
        }
        Ok(framed.into())
    }

    fn put(&self, framed: &mut Vec<u8>, json: &[u8], printer: &Printer) -> Result<(), String> {
        let is_all_in_body = self.query.is_empty()
            && self.binding.as_ref().is_none_or(|(binding, values)| binding.body == "*" && values.is_empty());
        match is_all_in_body.then(|| printer.pack(&self.method.input(), json)).flatten() {
            Some(packed) => grpc::put_message(framed, &weft_proto::Encoded(packed.into())),
            None => grpc::put_message(framed, &self.message(json)?),
        }
        Ok(())
    }

    /// The path counts over the query, and that over the body.
    fn message(&self, body: &[u8]) -> Result<DynamicMessage, String> {
        let mut message = DynamicMessage::new(self.method.input());
        match self.binding.as_ref().map_or("*", |(binding, _)| &binding.body) {
            _ if body.trim_ascii().is_empty() => {}
            "*" => message = parse(self.method.input(), body)?,
            // Many clients send this for no body.
            "" if body.trim_ascii() == b"{}" => {}
            "" => return Err("this path takes no body: put the fields in the query".to_owned()),
            field => {
                let value =
                    serde_json::from_slice(body).map_err(|error| format!("the body is not JSON: {error}"))?;
                set(&mut message, field, |_| Ok(value))?;
            }
        }
        let mut parameters = BTreeMap::<_, Vec<_>>::new();
        for (name, value) in self
            .query
            .split('&')
            .filter(|pair| !pair.is_empty())
            .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
        {
            let [name, value] = [name, value].map(|text| unescape(&text.replace('+', " ")));
            parameters.entry(name?).or_default().push(value?);
        }
        for (name, texts) in parameters {
            set(&mut message, &name, |field| of_texts(field, texts))
                .map_err(|cause| format!("in the query, {cause}"))?;
        }
        for ((name, _), text) in
            self.binding.iter().flat_map(|(binding, values)| binding.template.variables.iter().zip(values))
        {
            let text = unescape(text)?;
            set(&mut message, name, |field| of_texts(field, vec![text]))
                .map_err(|cause| format!("in the path, {cause}"))?;
        }
        Ok(message)
    }
}

fn unescape(text: &str) -> Result<String, String> {
    percent_decode_str(text).decode_utf8().map(Into::into).map_err(|_| format!("{text:.60} is not UTF-8"))
}

fn parse(descriptor: MessageDescriptor, text: &[u8]) -> Result<DynamicMessage, String> {
    let mut reader = Deserializer::from_slice(text);
    let parsed = DynamicMessage::deserialize(descriptor.clone(), &mut reader);
    parsed.and_then(|message| reader.end().map(|()| message)).map_err(|error| {
        if !error.is_data() {
            return format!("the body is not JSON: {error}");
        }
        // Keeping track of the place is slow, so it is done only once there is a fault.
        let (mut reader, mut track) = (Deserializer::from_slice(text), serde_path_to_error::Track::new());
        let _ = DynamicMessage::deserialize(
            descriptor,
            serde_path_to_error::Deserializer::new(&mut reader, &mut track),
        );
        // An error can quote the caller's text.
        match track.path().to_string() {
            place if place == "." || place == "?" => format!("{:.300}", error.to_string()),
            place => format!("{place:.300}: {:.300}", error.to_string()),
        }
    })
}

/// Protobuf's JSON takes all but booleans and enums' numbers as strings.
fn of_texts(field: &FieldDescriptor, texts: Vec<String>) -> Result<Value, String> {
    let is_bool = field.kind() == Kind::Bool
        || field.kind().as_message().is_some_and(|kind| kind.full_name() == "google.protobuf.BoolValue");
    let mut values = texts.into_iter().map(|text| match &*text.to_ascii_lowercase() {
        "true" | "1" | "" if is_bool => Value::Bool(true),
        "false" | "0" if is_bool => Value::Bool(false),
        _ if let (Kind::Enum(_), Ok(number)) = (field.kind(), text.parse::<i32>()) => number.into(),
        _ => text.into(),
    });
    match values.len() {
        _ if field.is_list() => Ok(values.collect()),
        1 => Ok(values.next().unwrap_or_default()),
        _ => Err("it is given more than once".to_owned()),
    }
}

/// Sets the field at a path such as `order.id`.
fn set(
    mut message: &mut DynamicMessage,
    path: &str,
    value: impl FnOnce(&FieldDescriptor) -> Result<Value, String>,
) -> Result<(), String> {
    let fault = |cause: String| format!("{path:.300}: {cause:.300}");
    let field_of = |message: &DynamicMessage, name: &str| {
        let descriptor = message.descriptor();
        let field = descriptor.get_field_by_name(name).or_else(|| descriptor.get_field_by_json_name(name));
        field.ok_or_else(|| fault(format!("{} has no such field", descriptor.name())))
    };
    let mut names = path.splitn(MAX_DEPTH, '.').peekable();
    while let Some(name) = names.next() {
        let field = field_of(message, name)?;
        if names.peek().is_none() {
            let alone = json!({field.name(): value(&field).map_err(fault)?});
            let mut alone = DynamicMessage::deserialize(message.descriptor(), alone)
                .map_err(|error| fault(error.to_string()))?;
            match alone.take_field(&field) {
                Some(value) => message.set_field(&field, value),
                None => message.clear_field(&field),
            }
            break;
        }
        message = message
            .get_field_mut(&field)
            .as_message_mut()
            .ok_or_else(|| fault(format!("{name} is not one message")))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::{super::fuzz::method, *};

    #[test]
    fn a_long_query_is_not_read_for_any_number_of_messages() {
        let request =
            Request { method: method("Many"), binding: None, query: format!("id={}", "0".repeat(1 << 20)) };
        let printer = Printer::new(request.method.parent_pool());
        assert!(request.encode(b"{}{}", &printer).is_ok());
        assert_eq!(
            request.encode(&b"{}".repeat(20), &printer).unwrap_err(),
            "the messages come to more than 16 MiB"
        );
    }
}
