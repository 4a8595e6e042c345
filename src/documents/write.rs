//! YAML laid out as kubectl lays it out, and quoted so that every dialect reads the same value back.

use std::fmt::Write;

use serde_json::{Number, Value};

use super::Dialect;
use crate::json::Json;

/// Parsers look no further than 1,024 characters for a key's colon; a longer key needs `?` before it.
const LONGEST_SIMPLE_KEY: usize = 1000;

/// One document, with its keys sorted, ending in a newline.
pub fn to_yaml(value: &Value) -> String {
    let mut out = String::new();
    write(&mut out, value, 0);
    out
}

/// Several documents, with `---` between them.
pub fn to_yaml_stream<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    values.into_iter().map(to_yaml).collect::<Vec<_>>().join("---\n")
}

/// Writes `value` from where the line has got to; its further lines start at column `indent`.
fn write(out: &mut String, value: &Value, indent: usize) {
    let margin = " ".repeat(indent);
    match value {
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { &margin });
                out.push_str("- ");
                write(out, item, indent + 2);
            }
        }
        Value::Object(fields) if !fields.is_empty() => {
            for (index, (key, value)) in fields.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { &margin });
                write_field(out, key, value, &margin);
            }
        }
        Value::String(text) if indent > 0 && suits_a_block(text) => {
            out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
            for line in text.lines() {
                out.extend([if line.is_empty() { "" } else { &margin }, line, "\n"]);
            }
        }
        Value::String(text) => out.extend([&word(text), "\n"]),
        Value::Number(value) => out.extend([&number(value), "\n"]),
        other => out.extend([&other.to_string(), "\n"]),
    }
}

fn write_field(out: &mut String, key: &str, value: &Value, margin: &str) {
    let key = word(key);
    if key.len() > LONGEST_SIMPLE_KEY {
        out.extend(["? ", &key, "\n", margin, ":"]);
    } else {
        out.extend([&key, ":"]);
    }
    let indent = margin.len() + if value.is_array() { 0 } else { 2 };
    if (value.is_array() || value.is_object()) && !value.is_blank() {
        out.extend(["\n", &" ".repeat(indent)]);
    } else {
        out.push(' ');
    }
    write(out, value, indent);
}

fn number(value: &Number) -> String {
    let text = value.to_string();
    let Some((mantissa, exponent)) = text.split_once('e') else { return text };
    let point = if mantissa.contains('.') { "" } else { ".0" };
    let sign = if exponent.starts_with(['+', '-']) { "" } else { "+" };
    format!("{mantissa}{point}e{sign}{exponent}")
}

fn word(text: &str) -> String {
    if is_safe_bare(text) {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\t' | '\r' => quoted.extend(c.escape_default()),
            _ if is_printable(c) => quoted.push(c),
            _ => drop(write!(quoted, "\\u{:04X}", u32::from(c))),
        }
    }
    quoted + "\""
}

fn is_safe_bare(text: &str) -> bool {
    let stays_text = |dialect: Dialect| dialect.resolve(text).is_ok_and(|value| value.is_string());
    // Dates, times, and numbers too long for us to read as numbers.
    let numeric = text.starts_with(|c: char| c.is_ascii_digit())
        && (text.contains(':')
            || text.as_bytes().get(4) == Some(&b'-')
            || text.starts_with("0x")
            || text.starts_with("0b")
            || text.chars().all(|c| c.is_ascii_digit() || "_eE+-.".contains(c)) && text.matches('.').count() < 2);
    let flag =
        text.strip_prefix("--").or(text.strip_prefix('-')).is_some_and(|rest| rest.starts_with(char::is_alphabetic));
    (flag || text.starts_with(|c: char| c.is_alphanumeric() || matches!(c, '/' | '_' | '$')))
        && !numeric
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && text.chars().all(is_printable)
        && stays_text(Dialect::Kubectl)
        && stays_text(Dialect::PyYaml)
}

fn suits_a_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with([' ', '\n'])
        && !text.ends_with("\n\n")
        && text.split('\n').all(|line| !line.ends_with(' ') && line.chars().all(is_printable))
}

/// Leaves out what YAML 1.1 takes for a line break, and what would act on a terminal or hide in it.
fn is_printable(c: char) -> bool {
    !c.is_control()
        && !matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
        && (c == ' ' || !c.is_whitespace())
}
