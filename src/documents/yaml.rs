//! Feeds YAML to the tree.

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, ScanError, Tag};

use super::{
    Dialect, Fault,
    tree::{Builder, too_deep},
};

pub(super) fn load(text: &str, builder: &mut Builder) -> Result<(), Fault> {
    let options = serde_saphyr::granit_parser::options! {
        emit_comments: false,
        emit_unresolved_aliases: true,
        block_scalar_eof_without_line_feed: true,
    };
    for parsed in Parser::new_from_str_with_options(text, options) {
        let (event, span) = parsed.map_err(|error| syntax(&error, text))?;
        let line = span.start.line();
        match event {
            Event::Scalar(word, ScalarStyle::Plain, anchor, None) if word == "<<" => builder.merge_key(line, anchor),
            Event::Scalar(word, style, anchor, tag) => {
                let value = scalar(&word, style, tag.as_deref(), builder.dialect);
                builder.scalar(line, anchor, value.map_err(|cause| Fault::new(line, cause))?)
            }
            Event::SequenceStart(_, _, Some(tag)) | Event::MappingStart(_, _, Some(tag))
                if !matches!(tag.core_suffix(), Some("seq" | "map")) =>
            {
                Err(Fault::new(line, unknown_tag(&tag)))
            }
            Event::SequenceStart(_, anchor, _) => builder.open_list(line, anchor),
            Event::MappingStart(_, anchor, _) => builder.open_map(line, anchor),
            Event::SequenceEnd | Event::MappingEnd => builder.close(),
            Event::Alias(anchor) => builder.alias(line, anchor),
            Event::UnresolvedAlias(name) => Err(Fault::new(
                line,
                format!("no anchor {name:?} is above this alias in its document; if it is text, put it in quotes"),
            )),
            _ => Ok(()),
        }?;
    }
    Ok(())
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

fn syntax(error: &ScanError, text: &str) -> Fault {
    let (line, cause) = (error.marker().line(), error.info());
    if cause.contains("recursion limit") {
        return too_deep(line);
    }
    // The parser takes these for the start of some text, and fails only further down.
    if let Some(fault) =
        (1..=line).zip(text.lines()).find_map(|(line, written)| Some(Fault::new(line, stray(written)?)))
    {
        return fault;
    }
    let written = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    let indentation = &written[..written.len() - written.trim_start().len()];
    let hint = if indentation.contains(|c| c != ' ') {
        "; indent with plain spaces"
    } else if written.starts_with("```") {
        "; remove the Markdown fence"
    } else if written.contains("{{") {
        "; if this is a template, render it first"
    } else {
        ""
    };
    let cause: String = cause.chars().filter(|c| !c.is_control()).collect();
    Fault::new(line, format!("not valid YAML at column {}: {cause}{hint}", error.marker().col() + 1))
}

fn stray(written: &str) -> Option<&'static str> {
    if written.contains(":\u{a0}") || written.trim_start().starts_with("-\u{a0}") {
        Some("not valid YAML: a no-break space stands where a plain space must be")
    } else {
        written.starts_with("//").then_some("neither JSON nor YAML has // comments; remove this line")
    }
}
