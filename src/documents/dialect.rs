//! What a bare word means. kubectl and PyYAML both claim YAML 1.1, and disagree.
//!
//! | Written | kubectl | PyYAML |
//! |---|---|---|
//! | `yes`, `on`, `NO` | boolean | boolean |
//! | `y`, `n` | boolean | text |
//! | `0755` | 493 | 493 |
//! | `0o17`, `08`, `1e3` | 15, 8, 1000 | text |
//! | `1:30` | text | 90 |
//! | `1.0` | 1 | 1.0 |

use serde_json::{Number, Value};

/// Whose reading of YAML to follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// Kubernetes manifests.
    Kubectl,
    /// The files of Nodepool, Senlin and cloud-init.
    PyYaml,
}

impl Dialect {
    /// The value of an unquoted scalar. Dates stay text, since JSON has none.
    pub(super) fn resolve(self, word: &str) -> Result<Value, String> {
        match word {
            "" | "~" | "null" | "Null" | "NULL" => return Ok(Value::Null),
            "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => return Ok(true.into()),
            "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => return Ok(false.into()),
            "y" | "Y" | "n" | "N" if self == Self::Kubectl => return Ok(matches!(word, "y" | "Y").into()),
            _ => {}
        }
        if matches!(unsigned(word).1, ".inf" | ".Inf" | ".INF") || matches!(word, ".nan" | ".NaN" | ".NAN") {
            return Err(format!("{word} is not a number that JSON can hold; put it in quotes if it is text"));
        }
        if !word.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.')) {
            return Ok(word.into());
        }
        let number = match self {
            Self::Kubectl => go_number(word),
            Self::PyYaml => python_number(word),
        };
        Ok(number.map_or_else(|| word.into(), Value::Number))
    }
}

fn go_number(word: &str) -> Option<Number> {
    // Go drops every underscore, unless the word opens with a point: then they must stand between digits.
    let between_digits =
        |(at, _)| [at - 1, at + 1].iter().all(|at: &usize| word.as_bytes().get(*at).is_some_and(u8::is_ascii_digit));
    if word.starts_with('.') && !word.match_indices('_').all(between_digits) {
        return None;
    }
    let word = word.replace('_', "").to_ascii_lowercase();
    let (sign, digits) = unsigned(&word);
    let integer = match digits.split_at_checked(2) {
        Some(("0x", rest)) => whole(rest, 16),
        Some(("0o", rest)) => whole(rest, 8),
        Some(("0b", rest)) => whole(rest, 2),
        _ => whole(digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    if let Some(number) = integer.and_then(|integer| Number::from_i128(sign * integer)) {
        return Some(number);
    }
    let float: f64 = word.parse().ok()?;
    // On its way through Go's JSON, a whole number loses its point.
    float.to_string().parse::<i64>().ok().map(Number::from).or_else(|| Number::from_f64(float))
}

fn python_number(word: &str) -> Option<Number> {
    let (sign, written) = unsigned(word);
    if written.contains('.') {
        return python_float(word);
    }
    if !written.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let digits = written.replace('_', "");
    let integer = match written.split_at_checked(2) {
        Some(("0x", _)) => whole(&digits[2..], 16),
        Some(("0b", _)) => whole(&digits[2..], 2),
        _ if written.starts_with('0') => whole(&digits, 8),
        _ => base_sixty(written),
    }?;
    Number::from_i128(sign * integer).or_else(|| Number::from_f64((sign * integer).to_string().parse().ok()?))
}

/// PyYAML wants a point in every float, and a sign in its exponent.
fn python_float(word: &str) -> Option<Number> {
    let (sign, written) = unsigned(word);
    let (before, after) = written.split_once('.')?;
    let digit = |c: char| c.is_ascii_digit();
    if !(before.starts_with(digit) || word.starts_with('.') && after.starts_with(digit)) {
        return None;
    }
    if let Some((_, exponent)) = after.split_once(['e', 'E'])
        && (before.contains(':') || !exponent.starts_with(['+', '-']) || exponent.contains('_'))
    {
        return None;
    }
    let before = if before.contains(':') { base_sixty(before)?.to_string() } else { before.to_owned() };
    let float: f64 = format!("{before}.{after}").replace('_', "").parse().ok()?;
    Number::from_f64(if sign < 0 { -float } else { float })
}

/// `90`, or `1:30`.
fn base_sixty(written: &str) -> Option<i128> {
    let mut parts = written.split(':');
    let first = whole(&parts.next()?.replace('_', ""), 10)?;
    parts.try_fold(first, |total, part| {
        total.checked_mul(60)?.checked_add(whole(part, 10).filter(|value| *value < 60 && part.len() <= 2)?)
    })
}

fn unsigned(word: &str) -> (i128, &str) {
    match word.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, word.strip_prefix('+').unwrap_or(word)),
    }
}

fn whole(digits: &str, radix: u32) -> Option<i128> {
    i128::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with(['+', '-']))
}
