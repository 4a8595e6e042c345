//! Reading and writing the YAML and JSON files that people type.
//!
//! ```text
//! bytes -> decode -> reader (anchors, merges, limits) -> tree (lines) -> Document
//!                    dialect says what a bare word means
//! ```

mod dialect;
mod reader;
mod tree;

use std::{fmt, sync::Arc};

pub use dialect::Dialect;
use serde_json::Value;
use tree::Node;

use crate::raw::Json;
use crate::values::Problem;

/// The largest file. It holds `kubectl get -o yaml` of several thousand pods.
pub const MAX_BYTES: usize = 32 << 20;
/// How deep lists and maps may nest. A CRD with a pod's schema in it reaches about 30.
pub const MAX_DEPTH: usize = 100;
/// How much a file's aliases may add to it, counting each value as its text and [`VALUE_BYTES`] more.
pub const MAX_ALIAS_BYTES: usize = 16 << 20;
/// What a value counts as, beside its text.
pub const VALUE_BYTES: usize = 32;

/// A file, and a line of it unless the whole file is meant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    pub file: Arc<str>,
    pub line: Option<usize>,
}

impl Location {
    pub fn whole(file: &str) -> Self {
        Self { file: file.into(), line: None }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for c in self.file.chars() {
            if c.is_control() { write!(f, "{}", c.escape_default()) } else { write!(f, "{c}") }?;
        }
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// Why a file cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{location}: {cause}")]
pub struct Error {
    pub location: Location,
    pub cause: String,
}

/// One object of a file.
#[derive(Clone, Debug)]
pub struct Document {
    pub value: Value,
    /// Keys that a map held twice, each with where it came again. The last wins. The first item of a List has the List's.
    pub repeated_keys: Vec<(Location, String)>,
    file: Arc<str>,
    root: Arc<Node>,
}

impl Document {
    fn new(file: &Arc<str>, root: Arc<Node>) -> Self {
        Self { value: root.to_value(), repeated_keys: Vec::new(), file: file.clone(), root }
    }

    /// Where a field such as `spec.labels[0].pod.image` is written, or else its nearest ancestor.
    pub fn locate(&self, path: &str) -> Location {
        Location { file: self.file.clone(), line: Some(self.root.line_of(path)) }
    }

    /// `file:line: path: message`
    pub fn describe(&self, problem: &Problem) -> String {
        let location = self.locate(&problem.path);
        if problem.path.is_empty() {
            format!("{location}: {}", problem.message)
        } else {
            format!("{location}: {problem}")
        }
    }

    /// Adds this object to `objects`, or its items if it is a `List`, a `PodList` or the like.
    fn flatten_into(mut self, objects: &mut Vec<Self>) -> Result<(), Error> {
        if !self.value.is_object() {
            let found = if self.value.is_array() { "a list" } else { "a single value" };
            let cause = format!("expected an object, with apiVersion and kind, but found {found}");
            return Err(Error { location: self.locate(""), cause });
        }
        let (Some(kind), Some(items)) = (self.value["kind"].text().strip_suffix("List"), self.value.get("items"))
        else {
            objects.push(self);
            return Ok(());
        };
        if !items.is_array() && !items.is_null() {
            return Err(Error { location: self.locate("items"), cause: "items must be a list of objects".into() });
        }
        // The items are made again from the tree, one by one.
        let (kind, version) = (kind.to_owned(), self.value["apiVersion"].clone());
        self.value = Value::Null;
        for node in self.root.field("items").and_then(|field| field.value.items()).unwrap_or_default() {
            let mut item = Self::new(&self.file, node.clone());
            item.repeated_keys = std::mem::take(&mut self.repeated_keys);
            // The API server leaves the type out of the items of a typed list.
            if let (Some(fields), false) = (item.value.as_object_mut(), kind.is_empty()) {
                fields.entry("kind").or_insert_with(|| kind.as_str().into());
                fields.entry("apiVersion").or_insert_with(|| version.clone());
            }
            item.flatten_into(objects)?;
        }
        Ok(())
    }
}

/// The objects in a YAML or JSON file, as kubectl reads them. `name` is for messages.
pub fn read(name: &str, bytes: &[u8]) -> Result<Vec<Document>, Error> {
    let mut objects = Vec::new();
    for document in parse(name, &decode(name, bytes)?, Dialect::Kubectl)? {
        document.flatten_into(&mut objects)?;
    }
    Ok(objects)
}

/// The documents in `text` that are not empty, whatever they hold.
pub fn parse(name: &str, text: &str, dialect: Dialect) -> Result<Vec<Document>, Error> {
    check_size(name, text.len())?;
    reader::documents(name, text, dialect)
}

/// The text of a file in UTF-8, or in UTF-16 with a byte order mark, which is what Windows PowerShell's `>` writes.
pub fn decode(name: &str, bytes: &[u8]) -> Result<String, Error> {
    check_size(name, bytes.len())?;
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if let Some(at) = text.find(|c| c == '\0' || (is_damaged && c == char::REPLACEMENT_CHARACTER)) {
        let location = Location { file: name.into(), line: Some(text[..at].split('\n').count()) };
        return Err(Error { location, cause: "this is not UTF-8 text; save the file as UTF-8".into() });
    }
    // Files joined with `cat` keep each one's byte order mark.
    Ok(text.replace("\n\u{feff}", "\n"))
}

fn check_size(name: &str, size: usize) -> Result<(), Error> {
    if size <= MAX_BYTES {
        return Ok(());
    }
    let cause = format!("the file is larger than the limit of {} MiB; split it", MAX_BYTES >> 20);
    Err(Error { location: Location::whole(name), cause })
}

/// One document, with its keys sorted, ending in a newline. Both dialects read the same value back.
pub fn to_yaml(value: &Value) -> String {
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    serde_saphyr::to_string_with_options(value, options).unwrap_or_else(|_| format!("{value}\n"))
}

/// Several documents, with `---` between them.
pub fn to_yaml_stream<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    values.into_iter().map(to_yaml).collect::<Vec<_>>().join("---\n")
}
