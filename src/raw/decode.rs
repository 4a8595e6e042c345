//! Decodes the objects that a replica reads all day: without their managed fields, which are half of a small pod and
//! of no use to it, and within a bound on memory, since two bytes of JSON can take hundreds once decoded.

use std::{cell::Cell, fmt};

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::keys;

// What each part weighs: its bytes in memory, with a share for what the rules make of it. Text is not counted.
const ITEM: usize = 256;
const ENTRY: usize = 384;
const MAP: usize = 640;

/// How the error for an object past its weight begins.
pub const TOO_HEAVY: &str = "the object has too many fields";

/// Of one object. It holds the most environment variables that etcd can store.
pub const MAX_WEIGHT: usize = 30 << 20;

/// How much of each list and map is read, and how deep. Our own keys are read wherever they stand in a map.
#[derive(Clone, Copy)]
struct Cut {
    items: usize,
    entries: usize,
    depth: usize,
}

const WHOLE: Cut = Cut { items: usize::MAX, entries: usize::MAX, depth: usize::MAX };
/// The first keeps every container that admission lets in, and the last little but the metadata.
const CUTS: [Cut; 4] = [
    Cut { items: 1000, entries: 1000, depth: 100 },
    Cut { items: 100, entries: 100, depth: 12 },
    Cut { items: 10, entries: 100, depth: 8 },
    Cut { items: 1, entries: 50, depth: 4 },
];

/// An object of at most `max_weight`.
pub fn object<'de, D: Deserializer<'de>>(deserializer: D, max_weight: usize) -> Result<Value, D::Error> {
    Decoder { left: &Cell::new(max_weight), place: Place::Root, cut: WHOLE }.deserialize(deserializer)
}

/// Decodes what an API server has stored, which cannot be refused: an object that is too heavy or too deep loses the
/// ends of its longest lists and maps. A list of objects never loses one. `None` if that is not enough, or for bad JSON.
pub fn stored(json: &[u8]) -> Option<Value> {
    std::iter::once(WHOLE).chain(CUTS).find_map(|cut| {
        let mut reader = serde_json::Deserializer::from_slice(json);
        let value = Decoder { left: &Cell::new(MAX_WEIGHT), place: Place::Root, cut }.deserialize(&mut reader);
        value.ok().filter(|_| reader.end().is_ok())
    })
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
    Items,
    Elsewhere,
}

#[derive(Clone, Copy)]
struct Decoder<'a> {
    left: &'a Cell<usize>,
    place: Place,
    cut: Cut,
}

impl Decoder<'_> {
    fn inside(self, place: Place) -> Self {
        Self { place, cut: Cut { depth: self.cut.depth.saturating_sub(1), ..self.cut }, ..self }
    }

    fn spend<E: Error>(self, weight: usize) -> Result<(), E> {
        self.left.set(self.left.get().checked_sub(weight).ok_or_else(|| E::custom(TOO_HEAVY))?);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Decoder<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.cut.depth == 0 {
            return deserializer.deserialize_ignored_any(IgnoredAny).map(|_| Value::Null);
        }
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
        while let Some(item) = list.next_element_seed(self.inside(Place::Elsewhere))? {
            self.spend(ITEM)?;
            items.push(item);
            if items.len() >= self.cut.items && self.place != Place::Items {
                IgnoredAny.visit_seq(list)?;
                break;
            }
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            let is_cut = map.len() >= self.cut.entries && !key.starts_with(keys::PREFIX);
            if is_cut || (self.place == Place::Metadata && key == "managedFields") {
                entries.next_value::<IgnoredAny>()?;
                continue;
            }
            self.spend(if map.is_empty() { MAP + ENTRY } else { ENTRY })?;
            let place = match (self.place, key.as_str()) {
                (Place::Root, "metadata") => Place::Metadata,
                (Place::Root, "items") => Place::Items,
                _ => Place::Elsewhere,
            };
            map.insert(key, entries.next_value_seed(self.inside(place))?);
        }
        Ok(Value::Object(map))
    }
}
