//! A value of a foreign file that knows its line. A read of the wrong type files a refusal and gives nothing.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::{
    report::{Report, Severity},
    variables,
};
use crate::api::Fragment;
use crate::documents::{Document, Location};
use crate::raw::Json;
use crate::values::names::suggestion;

#[derive(Clone)]
pub struct Entry<'a> {
    pub value: &'a Value,
    /// The key that it is under; for an item, its list's.
    pub key: &'a str,
    pub report: &'a Report,
    document: &'a Document,
    path: String,
}

impl<'a> Entry<'a> {
    pub fn root(document: &'a Document, report: &'a Report) -> Self {
        for (location, key) in &document.repeated_keys {
            report.add(location.clone(), Severity::Note, format!("{key:?} is given twice, and this one wins"));
        }
        Self { value: &document.value, key: "the file", report, document, path: String::new() }
    }

    pub fn location(&self) -> Location {
        self.document.locate(&self.path)
    }

    /// This entry, but reporting at the line of a field inside it, or as near as the file goes.
    pub fn near(&self, path: &str) -> Self {
        Self { path: format!("{}.{path}", self.path), ..*self }
    }

    pub fn note(&self, message: impl Into<String>) {
        self.report.add(self.location(), Severity::Note, message.into());
    }

    /// A mistake that the import can carry on from.
    pub fn mistake(&self, message: impl Into<String>) {
        self.report.add(self.location(), Severity::Mistake, message.into());
    }

    /// A mistake that leaves out the part which is being converted.
    pub fn refuse<T>(&self, message: impl Into<String>) -> Option<T> {
        self.report.refuse(self.location(), message.into());
        None
    }

    pub fn dropped(&self, why: &str) {
        self.note(format!("{} is dropped: {why}", self.key));
    }

    /// The value under `key`, unless it is missing or null.
    pub fn get(&self, key: &str) -> Option<Self> {
        let (key, value) = self.value.as_object()?.get_key_value(key)?;
        (!value.is_null()).then(|| self.child(key, value))
    }

    pub fn require(&self, key: &str) -> Option<Self> {
        self.get(key).or_else(|| self.refuse(format!("{key} is missing")))
    }

    pub fn fields(&self) -> Vec<Self> {
        let fields = self.expect("a map", self.value.as_object()).into_iter().flatten();
        fields.map(|(key, value)| self.child(key, value)).collect()
    }

    pub fn items(&self) -> Vec<Self> {
        let items = self.expect("a list", self.value.as_array()).into_iter().flatten().enumerate();
        items.map(|(index, value)| Self { value, path: format!("{}[{index}]", self.path), ..*self }).collect()
    }

    /// The items of the list under `key`, which may be missing.
    pub fn list(&self, key: &str) -> Vec<Self> {
        self.get(key).map(|list| list.items()).unwrap_or_default()
    }

    /// Reports every key that is not among `known`, and refuses those that are but need a variable that is not set.
    /// Keys whose values are converted part by part, `nested`, answer for their own variables.
    pub fn check_keys(&self, known: &[&[&str]], nested: &[&str]) {
        let all = || known.iter().copied().flatten().chain(nested).copied();
        for field in self.fields() {
            if !all().any(|key| key == field.key) {
                field.mistake(format!("unknown key {:?} is ignored{}", field.key, suggestion(field.key, all())));
            } else if !nested.contains(&field.key) {
                field.check_variables();
            }
        }
    }

    pub fn check_variables(&self) {
        if let Some(name) = variables::unset_in(self.value) {
            self.refuse::<()>(format!("{} needs the environment variable {name}, which is not set", self.key));
        }
    }

    pub fn text(&self) -> Option<&'a str> {
        let is_bare_word = self.value.is_number() || self.value.is_boolean();
        self.expect(if is_bare_word { "text in quotes" } else { "text" }, self.value.as_str())
    }

    pub fn text_at(&self, key: &str) -> Option<String> {
        self.get(key)?.text().map(str::to_owned)
    }

    pub fn flag(&self) -> Option<bool> {
        self.expect("true or false", self.value.as_bool())
    }

    pub fn integer(&self) -> Option<i32> {
        let quoted = self.value.as_str().and_then(|text| text.parse().ok());
        if quoted.is_some() {
            self.mistake(format!("{} must be a whole number, with no quotes; it is imported as one", self.key));
        }
        let number: i64 = self.expect("a whole number", self.value.as_i64().or(quoted))?;
        number.try_into().ok().or_else(|| self.refuse(format!("{} is too large", self.key)))
    }

    /// A whole number, where zero or less stands for none.
    pub fn count(&self) -> Option<u32> {
        self.integer().map(|number| number.try_into().unwrap_or(0))
    }

    pub fn fragment(&self) -> Option<Fragment> {
        self.expect("a map", self.value.as_object()).cloned()
    }

    pub fn fragments_at(&self, key: &str) -> Vec<Fragment> {
        self.list(key).iter().filter_map(Self::fragment).collect()
    }

    pub fn texts_at(&self, key: &str) -> BTreeMap<String, String> {
        let fields = self.get(key).map(|map| map.fields()).unwrap_or_default();
        fields.iter().filter_map(|field| Some((field.key.to_owned(), field.text()?.to_owned()))).collect()
    }

    fn child(&self, key: &'a str, value: &'a Value) -> Self {
        Self { value, key, path: format!("{}.{key}", self.path), ..*self }
    }

    /// Names the type that was found but never the value, which may have come from a secret in the environment.
    fn expect<T>(&self, wanted: &str, found: Option<T>) -> Option<T> {
        found.or_else(|| {
            let found = match self.value {
                _ if variables::unset_in(self.value).is_some() && self.report.is_spoilt() => return None,
                Value::Null => "empty",
                Value::Bool(_) => "true or false",
                Value::Number(number) if number.is_f64() => "a number with a point",
                Value::Number(_) => "a number",
                Value::String(text) if text.contains(":\u{a0}") => "text, through a no-break space after its colon",
                Value::String(_) => "text",
                Value::Array(_) => "a list",
                Value::Object(_) => "a map",
            };
            let item = if self.path.ends_with(']') { "each item of " } else { "" };
            self.refuse(format!("{item}{} must be {wanted}, but is {found}", self.key))
        })
    }
}

/// The items, each with the name under `key`. Of two with one name the later wins, as in Nodepool.
pub fn by_name<'a>(items: Vec<Entry<'a>>, part: &str, key: &str) -> Vec<(&'a str, Entry<'a>)> {
    let mut named: Vec<(&str, Entry)> = Vec::new();
    let mut places = HashMap::new();
    for item in items {
        let name = item.report.attempt(&format!("a {part}"), || {
            item.expect("a map", item.value.as_object())?;
            let missing = || {
                let near = crate::values::names::nearest(key, item.value.entries().map(|(key, _)| key));
                item.refuse(format!(
                    "{key} is missing{}",
                    near.map_or(String::new(), |near| format!("; is {near:?} meant for it?"))
                ))
            };
            let name = item.get(key).or_else(missing)?;
            name.text().filter(|text| !text.is_empty() || name.refuse::<()>(format!("{key} is empty")).is_some())
        });
        let Some(name) = name else { continue };
        let place = *places.entry(name).or_insert(named.len());
        match named.get_mut(place) {
            None => named.push((name, item)),
            Some((_, earlier)) if earlier.value == item.value => {}
            Some((_, earlier)) => {
                item.mistake(format!("{part} {name:?} is also at {}, which this one replaces", earlier.location()));
                *earlier = item;
            }
        }
    }
    named
}
