//! The printer's way back: encodes JSON without building the message. It takes only what is plainly valid,
//! and leaves the rest to prost-reflect, which also words the errors.

use std::fmt;

use base64::{Engine, engine::general_purpose::STANDARD};
use prost::{
    Message,
    encoding::{WireType, encode_key, encode_varint},
};
use prost_reflect::{DynamicMessage, Kind, MessageDescriptor};
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use smallvec::SmallVec;

use super::{Field, Printer, Shape};

impl Printer {
    /// Nothing does not mean that the JSON is wrong.
    pub(in super::super) fn pack(&self, of: &MessageDescriptor, json: &[u8]) -> Option<Vec<u8>> {
        let (plan, mut wire) = (*self.by_name.get(of.full_name())?, Vec::with_capacity(json.len() / 2));
        let mut reader = serde_json::Deserializer::from_slice(json);
        Packer { printer: self, wire: &mut wire, part: Part::Members(plan) }.deserialize(&mut reader).ok()?;
        reader.end().ok().map(|()| wire)
    }
}

struct Packer<'a> {
    printer: &'a Printer,
    wire: &'a mut Vec<u8>,
    part: Part<'a>,
}

/// What comes next in the JSON.
#[derive(Clone, Copy)]
enum Part<'a> {
    /// An object of the plan with this index.
    Members(usize),
    /// All of a field, which may be null.
    Whole(&'a Field),
    Items(&'a Field),
    Entries(&'a Field),
    /// One value, after its key.
    Keyed(&'a Field),
    Scalar(&'a Field),
}

/// Finds a member's field.
struct Name<'a>(&'a foldhash::HashMap<String, usize>);

fn unusual<E: de::Error>() -> E {
    E::custom("")
}

impl<'a> Packer<'a> {
    fn then(&mut self, part: Part<'a>) -> Packer<'_> {
        Packer { printer: self.printer, wire: self.wire, part }
    }

    /// Most lengths take one byte, so only a longer one moves what follows it.
    fn delimited<T>(&mut self, number: u32, fill: impl FnOnce(&mut Self) -> T) -> T {
        encode_key(number, WireType::LengthDelimited, self.wire);
        self.wire.push(0);
        let (start, filled) = (self.wire.len(), fill(self));
        match self.wire.len() - start {
            length @ ..0x80 => self.wire[start - 1] = length as u8,
            length => {
                let mut prefix = Vec::with_capacity(5);
                encode_varint(length as u64, &mut prefix);
                self.wire.splice(start - 1..start, prefix);
            }
        }
        filled
    }

    fn kind(&self) -> Option<&'a Kind> {
        if let Part::Scalar(field) = self.part { Some(&field.kind) } else { None }
    }

    fn integer(self, value: i128) -> Option<()> {
        let zigzag = |value: i64| (value << 1 ^ value >> 63) as u64;
        let narrow = i32::try_from(value).ok();
        match self.kind()? {
            Kind::Int32 | Kind::Enum(_) => encode_varint(narrow? as u64, self.wire),
            Kind::Sint32 => encode_varint(zigzag(narrow?.into()), self.wire),
            Kind::Sfixed32 => self.wire.extend(narrow?.to_le_bytes()),
            Kind::Uint32 => encode_varint(u32::try_from(value).ok()?.into(), self.wire),
            Kind::Fixed32 => self.wire.extend(u32::try_from(value).ok()?.to_le_bytes()),
            Kind::Int64 => encode_varint(i64::try_from(value).ok()? as u64, self.wire),
            Kind::Sint64 => encode_varint(zigzag(value.try_into().ok()?), self.wire),
            Kind::Sfixed64 => self.wire.extend(i64::try_from(value).ok()?.to_le_bytes()),
            Kind::Uint64 => encode_varint(value.try_into().ok()?, self.wire),
            Kind::Fixed64 => self.wire.extend(u64::try_from(value).ok()?.to_le_bytes()),
            _ => self.float(i32::try_from(value).ok()?.into())?,
        }
        Some(())
    }

    fn float(self, value: f64) -> Option<()> {
        match self.kind()? {
            Kind::Double => self.wire.extend(value.to_le_bytes()),
            Kind::Float if value.abs() <= f32::MAX.into() => self.wire.extend((value as f32).to_le_bytes()),
            _ => return None,
        }
        Some(())
    }

    fn bytes(self, bytes: &[u8]) {
        encode_varint(bytes.len() as u64, self.wire);
        self.wire.extend_from_slice(bytes);
    }

    fn text(self, text: &str) -> Option<()> {
        let is_plain_number =
            text.strip_prefix('-').unwrap_or(text).starts_with(|first| matches!(first, '1'..='9'))
                || text == "0";
        match self.kind()? {
            Kind::String => self.bytes(text.as_bytes()),
            Kind::Bytes => self.bytes(&STANDARD.decode(text).ok()?),
            Kind::Enum(names) => self.integer(names.get_value_by_name(text)?.number().into())?,
            _ => self.integer(text.parse().ok().filter(|_| is_plain_number)?)?,
        }
        Some(())
    }

    fn members<'de, A: MapAccess<'de>>(mut self, plan: usize, mut members: A) -> Result<(), A::Error> {
        let plan = &self.printer.plans[plan];
        let (fields, mut seen) = (plan.fields.as_deref().unwrap_or_default(), SmallVec::<[i64; 16]>::new());
        while let Some(index) = members.next_key_seed(Name(&plan.by_name))? {
            // A field may come once, and so may a oneof.
            let place = fields[index].oneof.map_or(index as i64, |oneof| -1 - i64::from(oneof));
            if seen.contains(&place) {
                return Err(unusual());
            }
            seen.push(place);
            members.next_value_seed(self.then(Part::Whole(&fields[index])))?;
        }
        Ok(())
    }

    fn entries<'de, A: MapAccess<'de>>(mut self, map: &'a Field, mut entries: A) -> Result<(), A::Error> {
        let Some([of_key, of_value]) = self.printer.plans[map.plan].fields.as_deref() else {
            return Err(unusual());
        };
        while let Some(key) = entries.next_key::<String>()? {
            self.delimited(map.number, |entry| {
                encode_key(of_key.number, of_key.wire_type, entry.wire);
                entry.then(Part::Scalar(of_key)).visit_str::<A::Error>(&key)?;
                entries.next_value_seed(entry.then(Part::Keyed(of_value)))
            })?;
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Packer<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(mut self, json: D) -> Result<(), D::Error> {
        match self.part {
            Part::Members(plan) if self.printer.plans[plan].fields.is_none() => {
                DynamicMessage::deserialize(self.printer.plans[plan].descriptor.clone(), json)?
                    .encode_raw(self.wire);
                Ok(())
            }
            Part::Whole(_) => json.deserialize_option(self),
            Part::Keyed(field @ Field { kind: Kind::Message(_), .. }) => {
                self.delimited(field.number, |inner| inner.then(Part::Members(field.plan)).deserialize(json))
            }
            Part::Keyed(field) => {
                encode_key(field.number, field.wire_type, self.wire);
                json.deserialize_any(self.then(Part::Scalar(field)))
            }
            _ => json.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for Packer<'_> {
    type Value = ();

    fn expecting(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }

    fn visit_none<E: de::Error>(self) -> Result<(), E> {
        match self.part {
            // There null is a value.
            Part::Whole(Field { kind: Kind::Message(of), .. })
                if of.full_name() == "google.protobuf.Value" =>
            {
                Err(unusual())
            }
            _ => Ok(()),
        }
    }

    fn visit_some<D: Deserializer<'de>>(mut self, json: D) -> Result<(), D::Error> {
        let Part::Whole(field) = self.part else { return Err(unusual()) };
        let part = match field.shape {
            Shape::List => Part::Items(field),
            Shape::Map => Part::Entries(field),
            Shape::Implicit | Shape::Explicit => Part::Keyed(field),
        };
        self.then(part).deserialize(json)
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<(), A::Error> {
        match self.part {
            Part::Members(plan) => self.members(plan, members),
            Part::Entries(map) => self.entries(map, members),
            _ => Err(unusual()),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        let Part::Items(field) = self.part else { return Err(unusual()) };
        let mut add_all = |list: &mut Self, item| {
            while items.next_element_seed(list.then(item))?.is_some() {}
            Ok(())
        };
        match field.is_packed {
            true => self.delimited(field.number, |list| add_all(list, Part::Scalar(field))),
            false => add_all(&mut self, Part::Keyed(field)),
        }
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        (self.kind() == Some(&Kind::Bool)).then(|| self.wire.push(value.into())).ok_or_else(unusual)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.integer(value.into()).ok_or_else(unusual)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.integer(value.into()).ok_or_else(unusual)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        self.float(value).ok_or_else(unusual)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.text(text).ok_or_else(unusual)
    }
}

impl<'de> DeserializeSeed<'de> for Name<'_> {
    type Value = usize;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<usize, D::Error> {
        json.deserialize_str(self)
    }
}

impl Visitor<'_> for Name<'_> {
    type Value = usize;

    fn expecting(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<usize, E> {
        self.0.get(name).copied().ok_or_else(unusual)
    }
}
