//! Prints an encoded message as JSON without building it first, which is most of what a reply would cost.
//! Well-known types, extensions and unusual encodings are left to prost-reflect, a message at a time.

mod packer;
#[cfg(test)]
pub(super) mod tests;

use base64::{engine::general_purpose::STANDARD, write::EncoderWriter};
use bytes::Buf;
use foldhash::HashMap;
use prost::encoding::{WireType, decode_key, decode_varint};
use prost_reflect::{DescriptorPool, DynamicMessage, FieldDescriptor, Kind, MessageDescriptor};
use serde::Serialize;
use smallvec::SmallVec;
use weft_wire::BodyError;

use super::shallow;

/// As in prost.
const MAX_DEPTH: usize = 100;

pub(super) struct Printer {
    by_name: HashMap<String, usize>,
    plans: Vec<Plan>,
}

struct Plan {
    descriptor: MessageDescriptor,
    /// By number. Nothing for a type that is left to the library.
    fields: Option<Vec<Field>>,
    /// Their indices, under both their names.
    by_name: HashMap<String, usize>,
}

struct Field {
    number: u32,
    /// Quoted, and with its colon.
    key: String,
    kind: Kind,
    wire_type: WireType,
    /// For a message, or a map's entry.
    plan: usize,
    shape: Shape,
    is_packed: bool,
    oneof: Option<i32>,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// Left out if it has the default value.
    Implicit,
    Explicit,
    List,
    Map,
}

/// A value as it is on the wire. With bytes, `number` is their length.
#[derive(Clone, Copy)]
struct Raw<'a> {
    number: u64,
    bytes: &'a [u8],
    is_packed: bool,
}

/// A message's values, each with the index of its field, and in their order.
type Values<'a> = SmallVec<[(usize, Raw<'a>); 16]>;

fn read<'a>(wire_type: WireType, input: &mut &'a [u8]) -> Option<Raw<'a>> {
    let number = match wire_type {
        WireType::Varint | WireType::LengthDelimited => decode_varint(input).ok()?,
        WireType::SixtyFourBit => input.try_get_u64_le().ok()?,
        WireType::ThirtyTwoBit => input.try_get_u32_le().ok()?.into(),
        WireType::StartGroup | WireType::EndGroup => return None,
    };
    let length = if wire_type == WireType::LengthDelimited { number.try_into().ok()? } else { 0 };
    Some(Raw { number, bytes: input.split_off(..length)?, is_packed: false })
}

/// Nothing if the encoding is broken, or if values would have to be merged.
fn scan<'a>(fields: &[Field], mut input: &'a [u8]) -> Option<Values<'a>> {
    let (mut values, mut oneofs) = (Values::new(), SmallVec::<[i32; 8]>::new());
    while !input.is_empty() {
        let (number, wire_type) = decode_key(&mut input).ok()?;
        let mut raw = read(wire_type, &mut input)?;
        let Ok(index) = fields.binary_search_by_key(&number, |field| field.number) else { continue };
        let field = &fields[index];
        raw.is_packed = wire_type != field.wire_type;
        if raw.is_packed
            && (field.shape != Shape::List || wire_type != WireType::LengthDelimited || raw.number == 0)
            || field.oneof.is_some_and(|oneof| oneofs.contains(&oneof))
        {
            return None;
        }
        oneofs.extend(field.oneof);
        values.push((index, raw));
    }
    values.sort_by_key(|(index, _)| *index);
    let is_repeated = |index: usize| matches!(fields[index].shape, Shape::List | Shape::Map);
    values.windows(2).all(|pair| pair[0].0 != pair[1].0 || is_repeated(pair[0].0)).then_some(values)
}

fn put(text: &mut Vec<u8>, value: impl Serialize) -> Result<(), BodyError> {
    Ok(serde_json::to_writer(text, &value)?)
}

fn put_quoted(text: &mut Vec<u8>, value: impl Serialize) -> Result<(), BodyError> {
    text.push(b'"');
    put(text, value).map(|()| text.push(b'"'))
}

fn put_float(text: &mut Vec<u8>, value: impl Serialize + Copy + Into<f64>) -> Result<(), BodyError> {
    match value.into() {
        f64::INFINITY => put(text, "Infinity"),
        f64::NEG_INFINITY => put(text, "-Infinity"),
        wide if wide.is_nan() => put(text, "NaN"),
        _ => put(text, value),
    }
}

/// Each member is followed by a comma, of which the last becomes the bracket.
fn close(text: &mut Vec<u8>, bracket: u8) {
    text.pop_if(|last| *last == b',');
    text.push(bracket);
}

impl Field {
    fn is_default(&self, raw: Raw<'_>) -> bool {
        let is_narrow = matches!(self.kind, Kind::Int32 | Kind::Uint32 | Kind::Sint32 | Kind::Enum(_));
        raw.number == 0 || is_narrow && raw.number as u32 == 0
    }
}

impl Printer {
    pub(super) fn new(pool: &DescriptorPool) -> Self {
        let by_name = HashMap::from_iter(pool.all_messages().map(|own| own.full_name().to_owned()).zip(0..));
        let field = |field: FieldDescriptor| {
            let kind = field.kind();
            let is_null = kind.as_enum().is_some_and(|own| own.full_name() == "google.protobuf.NullValue");
            (!is_null && !field.is_group()).then(|| Field {
                number: field.number(),
                key: format!("{}:", serde_json::json!(field.json_name())),
                wire_type: kind.wire_type(),
                plan: kind.as_message().map_or(0, |message| by_name[message.full_name()]),
                shape: match () {
                    () if field.is_map() => Shape::Map,
                    () if field.is_list() => Shape::List,
                    () if field.supports_presence() => Shape::Explicit,
                    () => Shape::Implicit,
                },
                is_packed: field.is_packed(),
                oneof: field.field_descriptor_proto().oneof_index,
                kind,
            })
        };
        let plan = |descriptor: MessageDescriptor| {
            let is_plain =
                descriptor.package_name() != "google.protobuf" && descriptor.extensions().len() == 0;
            let mut fields: Option<Vec<_>> = descriptor.fields().map(field).collect();
            fields.iter_mut().for_each(|fields| fields.sort_by_key(|field| field.number));
            let fields = fields.filter(|_| is_plain);
            let numbered =
                fields.iter().flatten().filter_map(|field| descriptor.get_field(field.number)).enumerate();
            // A field's JSON name wins over another's own.
            let names = numbered.clone().map(|(index, field)| (field.name().to_owned(), index));
            let by_name =
                names.chain(numbered.map(|(index, field)| (field.json_name().to_owned(), index))).collect();
            Plan { fields, by_name, descriptor }
        };
        Self { plans: pool.all_messages().map(plan).collect(), by_name }
    }

    pub(super) fn print(
        &self,
        of: &MessageDescriptor,
        message: &[u8],
        text: &mut Vec<u8>,
    ) -> Result<(), BodyError> {
        self.message(*self.by_name.get(of.full_name()).ok_or("its type is not known")?, message, text, 0)
    }

    fn message(&self, plan: usize, input: &[u8], text: &mut Vec<u8>, depth: usize) -> Result<(), BodyError> {
        let Plan { descriptor, fields, .. } = &self.plans[plan];
        if depth > MAX_DEPTH {
            return Err("it is nested too deeply".into());
        }
        let is_usual = |(fields, values): &(&Vec<Field>, Values<'_>)| {
            let mut entries = values.iter().filter(|(index, _)| fields[*index].shape == Shape::Map);
            entries.all(|(index, raw)| self.entry(&fields[*index], raw).is_some())
        };
        let scanned = fields.as_ref().and_then(|fields| Some((fields, scan(fields, input)?)));
        let Some((fields, values)) = scanned.filter(is_usual) else {
            return Ok(shallow::write(text, &DynamicMessage::decode(descriptor.clone(), input)?)?);
        };
        text.push(b'{');
        for run in values.chunk_by(|one, next| one.0 == next.0) {
            let (field, first) = (&fields[run[0].0], run[0].1);
            if field.shape == Shape::Implicit && field.is_default(first) {
                continue;
            }
            text.extend_from_slice(field.key.as_bytes());
            match field.shape {
                Shape::Implicit | Shape::Explicit => self.value(field, first, text, depth)?,
                Shape::List => self.list(field, run, text, depth)?,
                Shape::Map => self.map(field, run, text, depth)?,
            }
            text.push(b',');
        }
        close(text, b'}');
        Ok(())
    }

    fn list(
        &self,
        field: &Field,
        run: &[(usize, Raw<'_>)],
        text: &mut Vec<u8>,
        depth: usize,
    ) -> Result<(), BodyError> {
        text.push(b'[');
        let mut add = |raw| self.value(field, raw, text, depth).map(|()| text.push(b','));
        for &(_, mut raw) in run {
            if !raw.is_packed {
                add(raw)?;
            }
            while raw.is_packed && !raw.bytes.is_empty() {
                add(read(field.wire_type, &mut raw.bytes).ok_or("a packed list is cut short")?)?;
            }
        }
        close(text, b']');
        Ok(())
    }

    /// The key and the value of a map's entry, if it has both.
    fn entry<'a>(&self, map: &Field, raw: &Raw<'a>) -> Option<[(&Field, Raw<'a>); 2]> {
        let fields = self.plans[map.plan].fields.as_ref()?;
        let [key, value] = scan(fields, raw.bytes)?[..] else { return None };
        Some([key, value].map(|(index, raw)| (&fields[index], raw)))
    }

    fn map(
        &self,
        field: &Field,
        run: &[(usize, Raw<'_>)],
        text: &mut Vec<u8>,
        depth: usize,
    ) -> Result<(), BodyError> {
        text.push(b'{');
        for [(of_key, key), (of_value, value)] in run.iter().filter_map(|(_, raw)| self.entry(field, raw)) {
            let start = text.len();
            self.value(of_key, key, text, depth)?;
            if text[start] != b'"' {
                text.insert(start, b'"');
                text.push(b'"');
            }
            text.push(b':');
            self.value(of_value, value, text, depth)?;
            text.push(b',');
        }
        close(text, b'}');
        Ok(())
    }

    fn value(&self, field: &Field, raw: Raw<'_>, text: &mut Vec<u8>, depth: usize) -> Result<(), BodyError> {
        let (number, zigzag) = (raw.number, |number: u64| (number >> 1) as i64 ^ -((number & 1) as i64));
        match &field.kind {
            Kind::Message(_) => self.message(field.plan, raw.bytes, text, depth + 1),
            Kind::String => put(text, str::from_utf8(raw.bytes)?),
            Kind::Bytes => {
                text.push(b'"');
                let mut encoder = EncoderWriter::new(text, &STANDARD);
                std::io::Write::write_all(&mut encoder, raw.bytes)?;
                encoder.finish()?.push(b'"');
                Ok(())
            }
            Kind::Bool => put(text, number != 0),
            Kind::Enum(names) => match names.get_value(number as i32) {
                Some(known) => put(text, known.name()),
                None => put(text, number as i32),
            },
            Kind::Int32 | Kind::Sfixed32 => put(text, number as i32),
            Kind::Uint32 | Kind::Fixed32 => put(text, number as u32),
            Kind::Sint32 => put(text, zigzag((number as u32).into())),
            Kind::Int64 | Kind::Sfixed64 => put_quoted(text, number as i64),
            Kind::Uint64 | Kind::Fixed64 => put_quoted(text, number),
            Kind::Sint64 => put_quoted(text, zigzag(number)),
            Kind::Float => put_float(text, f32::from_bits(number as u32)),
            Kind::Double => put_float(text, f64::from_bits(number)),
        }
    }
}
