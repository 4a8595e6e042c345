//! Builds trees from the YAML parser's events. JSON is read as the YAML that it is.
//!
//! `serde-saphyr`'s deserializer would misread files: it hides whether a scalar was quoted, which a dialect needs to
//! know, and adds a line feed to a block of text that ends a file without one.

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Write,
    sync::Arc,
};

use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, StrInput, Tag, options};

use super::{
    Dialect, Document, Error, Location, MAX_ALIAS_BYTES, MAX_DEPTH, VALUE_BYTES,
    tree::{Content, Field, Node},
};

/// A small map takes a hundred times its text in memory, so a file may hold this many values, and one more for every
/// [`BYTES_PER_VALUE`] of its size. Kubernetes' objects take more than that, even as compact JSON.
const FREE_VALUES: usize = 250_000;
const BYTES_PER_VALUE: usize = 8;

struct Reader<'a> {
    file: Arc<str>,
    dialect: Dialect,
    events: Parser<'a, StrInput<'a>>,
    /// The lines of the file that come before the parser's text.
    lines_above: usize,
    anchors: HashMap<usize, Arc<Node>>,
    aliased_bytes: usize,
    values_left: usize,
    repeated_keys: Vec<(Location, String)>,
}

pub fn documents(name: &str, text: &str, dialect: Dialect) -> Result<Vec<Document>, Error> {
    let parts = parts(text);
    let mut reader = Reader {
        file: name.into(),
        dialect,
        events: parser(""),
        lines_above: 0,
        anchors: HashMap::new(),
        aliased_bytes: 0,
        values_left: FREE_VALUES + text.len() / BYTES_PER_VALUE,
        repeated_keys: Vec::new(),
    };
    let mut roots = Vec::new();
    for part in &parts {
        reader.events = parser(part);
        while let Some(root) = reader.node(0)? {
            roots.push((root, std::mem::take(&mut reader.repeated_keys)));
        }
        reader.lines_above += part.matches('\n').count();
    }
    roots.retain(|(root, _)| !matches!(root.content, Content::Scalar(Value::Null)));
    let document = |(root, repeated_keys)| Document { repeated_keys, ..Document::new(&reader.file, root) };
    Ok(roots.into_iter().map(document).collect())
}

fn parser(text: &str) -> Parser<'_, StrInput<'_>> {
    Parser::new_from_str_with_options(text, options! { emit_comments: false, block_scalar_eof_without_line_feed: true })
}

/// The text whole, or cut between JSON objects that follow each other with no `---`, as `jq` prints them.
#[expect(clippy::zero_sized_map_values, reason = "a set would read a JSON list")]
fn parts(text: &str) -> Vec<String> {
    let mut values = Deserializer::from_str(text).into_iter::<BTreeMap<String, IgnoredAny>>();
    let (mut parts, mut start) = (Vec::new(), 0);
    while let Some(Ok(_)) = values.next() {
        parts.push(escaped(&text[start..values.byte_offset()]));
        start = values.byte_offset();
    }
    if text[start..].trim().is_empty() { parts } else { vec![text.to_owned()] }
}

/// JSON allows a few characters in its strings that YAML takes only as escapes.
fn escaped(json: &str) -> String {
    json.chars().fold(String::new(), |mut out, c| {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}' => drop(write!(out, "\\u{:04x}", u32::from(c))),
            _ => out.push(c),
        }
        out
    })
}

impl Reader<'_> {
    /// The next value, which lies inside `outer` lists and maps. `None` at the end of the innermost, or of the text.
    fn node(&mut self, outer: usize) -> Result<Option<Arc<Node>>, Error> {
        let (event, span) = match self.events.next() {
            None => return Ok(None),
            Some(Ok(parsed)) => parsed,
            Some(Err(error)) => {
                let (at, cause) = (error.marker(), error.info().replace(char::is_control, ""));
                let cause = format!("not valid YAML or JSON at column {}: {cause}", at.col() + 1);
                return Err(self.error(self.lines_above + at.line(), cause));
            }
        };
        let line = self.lines_above + span.start.line();
        let mut node = Node { line, bytes: VALUE_BYTES, depth: 0, content: Content::Merge };
        let anchor = match event {
            Event::Scalar(word, ScalarStyle::Plain, anchor, None) if word == "<<" => anchor,
            Event::Scalar(word, style, anchor, tag) => {
                let value = scalar(&word, style, tag.as_deref(), self.dialect).map_err(|it| self.error(line, it))?;
                node.bytes += value.as_str().map_or(0, str::len);
                node.content = Content::Scalar(value);
                anchor
            }
            Event::SequenceStart(_, _, Some(tag)) | Event::MappingStart(_, _, Some(tag))
                if !matches!(tag.core_suffix(), Some("seq" | "map")) =>
            {
                return Err(self.error(line, unknown_tag(&tag)));
            }
            Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                self.check_depth(line, outer + 1)?;
                let inner = std::iter::from_fn(|| self.node(outer + 1).transpose()).collect::<Result<Vec<_>, _>>()?;
                node.bytes += inner.iter().map(|it| it.bytes).sum::<usize>();
                node.depth = 1 + inner.iter().map(|it| it.depth).max().unwrap_or(0);
                node.content =
                    if let Event::MappingStart(..) = event { self.map(&inner)? } else { Content::List(inner) };
                anchor
            }
            Event::Alias(anchor) => return self.alias(line, anchor, outer).map(Some),
            Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => return Ok(None),
            _ => return self.node(outer),
        };
        let crowded = || self.error(line, "the file holds too many small values for its size; split it");
        self.values_left = self.values_left.checked_sub(1).ok_or_else(crowded)?;
        let node = Arc::new(node);
        // What has no anchor goes under 0, which no alias names.
        self.anchors.insert(anchor, node.clone());
        Ok(Some(node))
    }

    fn alias(&mut self, line: usize, anchor: usize, outer: usize) -> Result<Arc<Node>, Error> {
        let endless = || self.error(line, "this alias is inside the value that it stands for");
        let node = self.anchors.get(&anchor).ok_or_else(endless)?.clone();
        self.check_depth(line, outer + node.depth)?;
        self.aliased_bytes += node.bytes;
        if self.aliased_bytes > MAX_ALIAS_BYTES {
            let limit = MAX_ALIAS_BYTES >> 20;
            return Err(self.error(line, format!("aliases expand to more than the limit of {limit} MiB")));
        }
        Ok(node)
    }

    fn map(&mut self, keys_and_values: &[Arc<Node>]) -> Result<Content, Error> {
        let mut fields = BTreeMap::new();
        for [key, value] in keys_and_values.as_chunks().0 {
            let (line, value) = (key.line, value.clone());
            let name = match &key.content {
                Content::Merge => {
                    self.merge(&mut fields, &value, line)?;
                    continue;
                }
                Content::Scalar(Value::String(text)) => text.clone(),
                Content::Scalar(other) if !other.is_null() => other.to_string(),
                _ => return Err(self.error(line, "a key is null, a list or a map; put it in quotes if it is text")),
            };
            if fields.insert(name.clone(), Field { line, merged: false, value }).is_some_and(|it| !it.merged) {
                self.repeated_keys.push((Location { file: self.file.clone(), line: Some(line) }, name));
            }
        }
        let mut sorted = Vec::with_capacity(fields.len());
        sorted.extend(fields);
        Ok(Content::Map(sorted))
    }

    /// `<<: *a` or `<<: [*a, *b]`, where `a` wins over `b`.
    fn merge(&self, fields: &mut BTreeMap<String, Field>, from: &Arc<Node>, line: usize) -> Result<(), Error> {
        for source in from.items().unwrap_or(std::slice::from_ref(from)).iter().rev() {
            let Content::Map(source) = &source.content else {
                return Err(self.error(line, "<< must be followed by a map, or a list of maps"));
            };
            for (key, field) in source {
                let written_above = fields.get(key).is_some_and(|field| !field.merged);
                // Against the standard, kubectl lets a merge overwrite the keys above it.
                if !written_above || self.dialect == Dialect::Kubectl {
                    fields.insert(key.clone(), Field { merged: !written_above, ..field.clone() });
                }
            }
        }
        Ok(())
    }

    fn check_depth(&self, line: usize, depth: usize) -> Result<(), Error> {
        if depth > MAX_DEPTH {
            return Err(self.error(line, format!("lists and maps nest deeper than the limit of {MAX_DEPTH}")));
        }
        Ok(())
    }

    fn error(&self, line: usize, cause: impl Into<String>) -> Error {
        Error { location: Location { file: self.file.clone(), line: Some(line) }, cause: cause.into() }
    }
}

fn scalar(word: &str, style: ScalarStyle, tag: Option<&Tag>, dialect: Dialect) -> Result<Value, String> {
    let Some(tag) = tag else {
        return if style == ScalarStyle::Plain { dialect.resolve(word) } else { Ok(word.into()) };
    };
    let fits: fn(&Value) -> bool = match tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() {
        Some("str" | "timestamp") => return Ok(word.into()),
        Some("null") => Value::is_null,
        Some("bool") => Value::is_boolean,
        Some("int") => |value| value.is_i64() || value.is_u64(),
        Some("float") => Value::is_number,
        _ => return Err(unknown_tag(tag)),
    };
    Some(dialect.resolve(word)?).filter(fits).ok_or_else(|| format!("{word:?} is not a {}", tag.original()))
}

fn unknown_tag(tag: &Tag) -> String {
    format!("the tag {:?} is not supported; remove it, or put the value in quotes if it is text", tag.original())
}
