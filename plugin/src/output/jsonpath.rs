//! kubectl's JSONPath templates, on top of a standard JSONPath engine. No crate has the templates.

use std::str::FromStr;

use jsonpath_rust::{
    parser::{model::JpQuery, parse_json_path},
    query::{QueryRef, js_path_process},
};
use serde_json::Value;

/// The parser recurses, and backtracks, for each level of brackets.
const MAX_BRACKETS: usize = 12;
const MAX_RANGES: usize = 8;

/// One expression, such as `.items[?(@.state=="ready")].id`.
#[derive(Clone, Debug)]
pub struct JsonPath {
    query: JpQuery,
    /// In the standard's notation.
    text: String,
}

/// Text with expressions in braces, and `{range}` up to `{end}`.
#[derive(Clone, Debug)]
pub struct Template(Vec<Part>);

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    Values(JsonPath),
    Range(JsonPath, Template),
}

impl FromStr for JsonPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bad = || format!("{text:?} is not a JSONPath such as .id or .items[*].id");
        if text.trim().is_empty() || text.matches(['[', '(']).count() > MAX_BRACKETS {
            return Err(bad());
        }
        let bare = text.trim().trim_start_matches('{').trim_end_matches('}').trim_start_matches(['$', '@']);
        let text = standard(bare);
        Ok(Self { query: parse_json_path(&text).map_err(|_| bad())?, text })
    }
}

/// kubectl allows dashes, slashes and `\.` in a name after a dot; the standard wants those in brackets.
fn standard(path: &str) -> String {
    let (mut result, mut name, mut depth) = (String::from("$"), String::new(), 0_i32);
    let flush = |result: &mut String, name: &mut String| match std::mem::take(name).as_str() {
        "" => {}
        "*" => result.push_str("[*]"),
        name => result.extend(["['", name, "']"]),
    };
    let mut chars = path.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '[' | ']' => {
                flush(&mut result, &mut name);
                depth += if c == '[' { 1 } else { -1 };
                result.push(c);
            }
            _ if depth > 0 => result.push(c),
            '\\' => name.extend(chars.next()),
            '.' => {
                flush(&mut result, &mut name);
                result.extend(chars.next_if_eq(&'.').map(|_| ".."));
            }
            _ => name.push(c),
        }
    }
    flush(&mut result, &mut name);
    result
}

impl JsonPath {
    pub fn select<'a>(&self, value: &'a Value) -> Vec<&'a Value> {
        js_path_process(&self.query, value).unwrap_or_default().into_iter().map(QueryRef::val).collect()
    }

    /// False only if it surely does not go through this field of a record.
    fn may_pass(&self, field: &str) -> bool {
        let text = self.text.replace("['items'][*]", "");
        text.contains(field) || text.contains("..") || text.contains(['*', '\\'])
    }

    /// False only if what it gives surely does not depend on this field of a record.
    pub fn may_read(&self, field: &str) -> bool {
        self.may_pass(field) || !self.text.ends_with("']") || self.text.ends_with("'items']")
    }
}

impl FromStr for Template {
    type Err = String;

    fn from_str(mut rest: &str) -> Result<Self, String> {
        if rest.is_empty() {
            return Err("give a template, as in jsonpath={.items[*].id}".into());
        }
        let (mut parts, mut enclosing) = (Vec::new(), Vec::new());
        while let Some((text, after)) = rest.split_once('{') {
            let end = closing_brace(after).ok_or("a { has no }")?;
            let action = after[..end].trim();
            rest = &after[end + 1..];
            parts.push(Part::Text(text.into()));
            if let Some(path) = action.strip_prefix("range ") {
                if enclosing.len() == MAX_RANGES {
                    return Err(format!("ranges may nest {MAX_RANGES} deep at most"));
                }
                enclosing.push((path.parse()?, std::mem::take(&mut parts)));
            } else if action == "end" {
                let (path, outer) = enclosing.pop().ok_or("an {end} has no {range}")?;
                let body = Self(std::mem::replace(&mut parts, outer));
                parts.push(Part::Range(path, body));
            } else if action.starts_with(['"', '\'']) {
                let inner = action.get(1..action.len() - 1).unwrap_or_default();
                let text = serde_json::from_str(&format!("\"{inner}\""));
                parts.push(Part::Text(text.map_err(|_| format!("{action} is not a quoted text"))?));
            } else {
                parts.push(Part::Values(action.parse()?));
            }
        }
        parts.push(Part::Text(rest.into()));
        if enclosing.is_empty() { Ok(Self(parts)) } else { Err("a {range} has no {end}".into()) }
    }
}

fn closing_brace(text: &str) -> Option<usize> {
    let (mut quote, mut escaped) = (None, false);
    for (at, c) in text.char_indices() {
        match (quote, c) {
            _ if std::mem::take(&mut escaped) => {}
            (_, '\\') => escaped = true,
            (None, '}') => return Some(at),
            (None, '"' | '\'') => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            _ => {}
        }
    }
    None
}

impl Template {
    /// As [`JsonPath::may_read`].
    pub fn may_read(&self, field: &str) -> bool {
        self.0.iter().any(|part| match part {
            Part::Text(_) => false,
            Part::Values(path) => path.may_read(field),
            Part::Range(path, body) => path.may_pass(field) || body.may_read(field),
        })
    }

    pub fn render(&self, value: &Value) -> String {
        let plain = |found: &Value| match found {
            Value::String(text) => text.clone(),
            Value::Null => String::new(),
            other => other.to_string(),
        };
        let part = |part: &Part| match part {
            Part::Text(text) => text.clone(),
            Part::Values(path) => path.select(value).into_iter().map(plain).collect::<Vec<_>>().join(" "),
            Part::Range(path, body) => match path.select(value)[..] {
                [Value::Array(items)] => items.iter().map(|item| body.render(item)).collect(),
                ref found => found.iter().map(|item| body.render(item)).collect(),
            },
        };
        self.0.iter().map(part).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_template_is_denied_no_field_that_it_could_show() {
        let reads_tags = |text: &str| text.parse::<Template>().unwrap().may_read("tags");
        for text in ["{.items}", "{.items[0]}", "{..job}", "{.items[*].*.job}", "{range .items[*]}{@}{end}", "{.*}"] {
            assert!(reads_tags(text), "{text}");
        }
        assert!(reads_tags(r#"{.items[?(@.tags.job=="1")].id}"#));
        assert!(!reads_tags("{.items[*].id}") && !reads_tags("{range .items[*]}{.id} {.state}{end}"));
    }

    #[test]
    fn renders_what_kubectl_would() {
        let list = json!({"items": [
            {"id": "a", "state": "ready", "index": 0, "tags": {"build-id": "7", "x.y/z": "w"}},
            {"id": "b", "state": "hold", "index": null},
        ]});
        for (template, expected) in [
            ("{.items[*].id}", "a b"),
            ("{.items[-1:].id}", "b"),
            ("{..id}", "a b"),
            (r#"{.items[?(@.state=="hold")].id}"#, "b"),
            (r#"{range .items[*]}{.id}={.index}{"}\n"}{end}."#, "a=0}\nb=}\n."),
            (r"{.items[0].tags.build-id}{'\t'}{.items[0].tags.x\.y/z}", "7\tw"),
            ("{.missing}", ""),
        ] {
            assert_eq!(template.parse::<Template>().unwrap().render(&list), expected, "{template}");
        }
    }

    #[test]
    fn says_what_is_wrong_with_a_template() {
        for (template, cause) in
            [("{.id", "no }"), ("{end}", "no {range}"), ("{range .a}", "no {end}"), ("{.a[}", "not a JSONPath")]
        {
            assert!(template.parse::<Template>().unwrap_err().contains(cause), "{template}");
        }
    }
}
