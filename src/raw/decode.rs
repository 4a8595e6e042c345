//! Decodes the objects that a replica reads all day: without their managed fields, which are half of a small pod and
//! of no use to it, and within a bound on memory, since two bytes of JSON can take hundreds once decoded.

use std::{cell::Cell, fmt};

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

// What each part weighs: its bytes in memory, with a share for what the rules make of it. Text is not counted.
const ITEM: usize = 256;
const ENTRY: usize = 384;
const MAP: usize = 640;

/// How the error for an object past its weight begins.
pub const TOO_HEAVY: &str = "the object has too many fields";

/// An object of at most `max_weight`.
pub fn object<'de, D: Deserializer<'de>>(deserializer: D, max_weight: usize) -> Result<Value, D::Error> {
    Decoder { left: &Cell::new(max_weight), place: Place::Root }.deserialize(deserializer)
}

pub fn weight(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(|item| ITEM + weight(item)).sum(),
        Value::Object(map) if !map.is_empty() => MAP + map.values().map(|value| ENTRY + weight(value)).sum::<usize>(),
        _ => 0,
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Root,
    Metadata,
    Elsewhere,
}

#[derive(Clone, Copy)]
struct Decoder<'a> {
    left: &'a Cell<usize>,
    place: Place,
}

impl Decoder<'_> {
    fn spend<E: Error>(self, weight: usize) -> Result<(), E> {
        self.left.set(self.left.get().checked_sub(weight).ok_or_else(|| E::custom(TOO_HEAVY))?);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Decoder<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {
        $(fn $visit<E>(self, scalar: $type) -> Result<Value, E> {
            Ok(scalar.into())
        })*
    };
}

impl<'de> Visitor<'de> for Decoder<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(Self { place: Place::Elsewhere, ..self })? {
            self.spend(ITEM)?;
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            if self.place == Place::Metadata && key == "managedFields" {
                entries.next_value::<IgnoredAny>()?;
                continue;
            }
            self.spend(if map.is_empty() { MAP + ENTRY } else { ENTRY })?;
            let place = if self.place == Place::Root && key == "metadata" { Place::Metadata } else { Place::Elsewhere };
            map.insert(key, entries.next_value_seed(Self { place, ..self })?);
        }
        Ok(Value::Object(map))
    }
}
