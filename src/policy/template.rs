//! Dynamic labels: Python format strings over one variable, `request`, as in Zuul Nodepool.

use std::collections::BTreeMap;

use crate::values::names;

/// The facts of a request that a template can name.
#[derive(Clone, Debug, Default)]
pub struct Request<'a> {
    pub id: &'a str,
    pub label: &'a str,
    pub requestor: &'a str,
    pub tenant: Option<&'a str>,
    pub priority: i32,
    pub tags: BTreeMap<String, String>,
}

/// Why a template gives no value.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("a brace is not matched; write {{{{ or }}}} for a literal one")]
    Brace,
    #[error(
        "{0:?} is unknown; use request.id, .labels, .requestor, .requestor_data[TAG], .relative_priority, .event_id or .tenant_name"
    )]
    Field(String),
    #[error("the format {0:?} is not supported; use [[FILL]<>^][WIDTH][.PRECISION]")]
    Format(String),
    /// The template is sound, but this request lacks the tag.
    #[error("the request has no tag {0:?}")]
    NoTag(String),
}

/// The label value that `template` gives for `request`.
pub fn render(template: &str, request: &Request) -> Result<String, Error> {
    let (mut out, mut rest) = (String::new(), template);
    while let Some(at) = rest.find(['{', '}']) {
        out.push_str(&rest[..at]);
        rest = &rest[at..];
        if rest.starts_with("{{") || rest.starts_with("}}") {
            out.push_str(&rest[..1]);
            rest = &rest[2..];
        } else {
            let (field, after) = rest.strip_prefix('{').and_then(|open| open.split_once('}')).ok_or(Error::Brace)?;
            let (name, format) = field.split_once(':').unwrap_or((field, ""));
            // Quotes would not survive in a label, so `!r` is the same as `!s`.
            let name = name.strip_suffix("!s").or(name.strip_suffix("!r")).unwrap_or(name);
            let text = look_up(name, request)?;
            let is_number = name.ends_with("relative_priority");
            out.push_str(&lay_out(&text, format, is_number).ok_or_else(|| Error::Format(format.into()))?);
            rest = after;
        }
    }
    Ok(names::label_safe(&(out + rest)))
}

fn look_up(name: &str, request: &Request) -> Result<String, Error> {
    let tag = |key: &str| request.tags.get(key).cloned();
    let none = || "None".to_owned();
    Ok(match name.strip_prefix("request.").unwrap_or_default() {
        "id" => request.id.into(),
        "labels" | "labels[0]" => request.label.into(),
        "requestor" => request.requestor.into(),
        "relative_priority" => request.priority.to_string(),
        "tenant_name" => request.tenant.map_or_else(none, str::to_owned),
        "event_id" => tag("event_id").unwrap_or_else(none),
        "requestor_data" if request.tags.is_empty() => none(),
        "requestor_data" => {
            request.tags.iter().map(|(key, value)| format!("{key}-{value}")).collect::<Vec<_>>().join(".")
        }
        other => {
            let key = other.strip_prefix("requestor_data[").and_then(|key| key.strip_suffix(']'));
            let key = key.ok_or_else(|| Error::Field(name.into()))?;
            tag(key).ok_or_else(|| Error::NoTag(key.into()))?
        }
    })
}

fn lay_out(text: &str, format: &str, is_number: bool) -> Option<String> {
    let format = format.strip_suffix(['s', 'd']).unwrap_or(format);
    let natural = if is_number { ">" } else { "<" };
    let (fill, align, sizes) = match format.rfind(['<', '>', '^']) {
        Some(at) if format[..at].chars().count() <= 1 => (&format[..at], &format[at..=at], &format[at + 1..]),
        _ => ("", natural, format),
    };
    let fill = fill.chars().next().unwrap_or(if sizes.starts_with('0') { '0' } else { ' ' });
    let (width, precision) = sizes.split_once('.').unwrap_or((sizes, ""));
    let size = |digits: &str, default| if digits.is_empty() { Some(default) } else { digits.parse::<usize>().ok() };
    let text: String = text.chars().take(size(precision, usize::MAX)?).collect();
    let missing = size(width, 0)?.min(names::MAX_LABEL).saturating_sub(text.chars().count());
    let before = match align {
        ">" => missing,
        "^" => missing / 2,
        _ => 0,
    };
    let pad = |count| fill.to_string().repeat(count);
    Some(pad(before) + &text + &pad(missing - before))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(template: &str) -> Result<String, Error> {
        let tags = [("event_id", "0123456789ab"), ("job", "unit tests")].map(|(k, v)| (k.into(), v.into())).into();
        render(template, &Request { id: "r1", label: "small", requestor: "oidc:ann", tenant: None, priority: 7, tags })
    }

    #[test]
    fn fields_are_filled_in_and_made_label_safe() {
        for (template, value) in [
            ("{request.requestor}.{request.id}", "oidc-ann.r1"),
            ("{request.event_id:.8}", "01234567"),
            ("{request.requestor_data[job]}", "unit-tests"),
            ("p{request.relative_priority:03d}", "p007"),
            ("{request.labels[0]:x>7}", "xxsmall"),
            ("{request.tenant_name!s}", "None"),
            ("a{{b}}c", "a-b-c"),
        ] {
            assert_eq!(rendered(template).as_deref(), Ok(value));
        }
    }

    #[test]
    fn a_broken_template_says_what_is_wrong() {
        assert_eq!(rendered("{request.id"), Err(Error::Brace));
        assert_eq!(rendered("{tenant}"), Err(Error::Field("tenant".into())));
        assert_eq!(rendered("{request.id:é}"), Err(Error::Format("é".into())));
        assert_eq!(rendered("{request.requestor_data[x]}"), Err(Error::NoTag("x".into())));
    }
}
