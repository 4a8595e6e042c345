//! Kubernetes quantities (`500m`, `2Gi`, `1e3`), held exactly.

use std::{borrow::Cow, cmp::Ordering, fmt, ops, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use super::Ratio;

const UNIT: i128 = 1_000_000_000;
/// Kubernetes counts no higher than this.
const MAX: i128 = i64::MAX as i128 * UNIT;
/// Longer than any quantity that can be told from its neighbours.
const MAX_TEXT: usize = 64;
const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// An amount of one resource, in billionths. `1` equals `1000m`.
#[derive(Clone, Copy, Default)]
pub struct Quantity {
    nanos: i128,
    /// Written with a power-of-two suffix, so best shown with one.
    binary: bool,
}

/// Text that is not a quantity.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a quantity; write one like 2, 500m, 512Mi or 4G")]
pub struct BadQuantity(String);

impl Quantity {
    /// Nothing.
    pub const ZERO: Self = Self { nanos: 0, binary: false };

    /// A whole number of units.
    pub const fn whole(count: i64) -> Self {
        Self { nanos: count as i128 * UNIT, binary: false }
    }

    /// Reads a JSON string or number.
    pub fn from_json(value: &Value) -> Result<Self, BadQuantity> {
        match value {
            Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        }
    }

    /// Whether it is more than nothing.
    pub fn is_positive(self) -> bool {
        self.nanos > 0
    }

    /// This much, `count` times over.
    pub fn times(self, count: u32) -> Self {
        Self { nanos: self.nanos.saturating_mul(count.into()), ..self }
    }

    /// One of `parts` equal shares, rounded down to a thousandth, or to a whole number if binary.
    pub fn share(self, parts: u32) -> Self {
        let step = if self.binary || self.nanos > 1_000_000 * UNIT { UNIT } else { UNIT / 1000 };
        Self { nanos: self.nanos / i128::from(parts.max(1)) / step * step, ..self }
    }

    /// This as a part of `whole`; nothing if it is negative.
    pub fn over(self, whole: Self) -> Ratio {
        Ratio::new(self.nanos, whole.nanos)
    }

    /// Rounded up to a whole number.
    pub fn ceil(self) -> i64 {
        i64::try_from(self.nanos.saturating_add(UNIT - 1).div_euclid(UNIT)).unwrap_or(i64::MAX)
    }

    /// Rounded up to a thousandth, as the API server stores a pod's resources.
    pub fn ceil_to_milli(self) -> Self {
        let step = UNIT / 1000;
        Self { nanos: self.nanos.saturating_add(step - 1).div_euclid(step) * step, ..self }
    }

    /// For gauges and bars; never for a decision.
    #[expect(clippy::cast_precision_loss, reason = "an approximation is what is asked for")]
    pub fn approximate(self) -> f64 {
        self.nanos as f64 / UNIT as f64
    }
}

impl FromStr for Quantity {
    type Err = BadQuantity;

    fn from_str(text: &str) -> Result<Self, BadQuantity> {
        parse(text).ok_or_else(|| BadQuantity(text.chars().take(MAX_TEXT).collect()))
    }
}

fn parse(text: &str) -> Option<Quantity> {
    if text.len() > MAX_TEXT {
        return None;
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let fraction = fraction.trim_end_matches('0');
    let mut digits = whole.chars().chain(fraction.chars());
    let mantissa = digits.try_fold(0_i128, |sum, c| sum.checked_mul(10)?.checked_add(c.to_digit(10)?.into()))?;

    let position = |table: &[&str]| (0_u8..).zip(table).find(|(_, known)| **known == suffix).map(|(index, _)| index);
    let (twos, tens) = match (position(&BINARY), position(&DECIMAL)) {
        (Some(index), _) => (10 * (index + 1), 9),
        (_, Some(index)) => (0, 3 * i64::from(index)),
        _ => (0, 9 + i64::from(suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?)),
    };
    let tens = tens - i64::try_from(fraction.len()).ok()?;
    let scaled = mantissa.checked_mul(1 << twos)?;
    let power = 10_i128.saturating_pow(u32::try_from(tens.unsigned_abs()).ok()?);
    let nanos = if tens >= 0 { scaled.saturating_mul(power) } else { scaled / power + i128::from(scaled % power > 0) };
    let nanos = nanos.min(MAX);
    Some(Quantity { nanos: if text.starts_with('-') { -nanos } else { nanos }, binary: twos > 0 })
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.nanos == 0 {
            return f.write_str("0");
        }
        let (mut value, base, suffixes) = if self.binary && self.nanos % (1024 * UNIT) == 0 {
            (self.nanos / (1024 * UNIT), 1024, &BINARY[..])
        } else {
            (self.nanos, 1000, &DECIMAL[..])
        };
        let mut index = 0;
        while value % base == 0 && index + 1 < suffixes.len() {
            value /= base;
            index += 1;
        }
        write!(f, "{value}{}", suffixes[index])
    }
}

impl fmt::Debug for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl ops::Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { nanos: self.nanos.saturating_add(other.nanos), binary: self.binary || other.binary }
    }
}

impl ops::Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { nanos: self.nanos.saturating_sub(other.nanos), binary: self.binary || other.binary }
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json(&Value::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    // Untyped, because int-or-string would refuse `cpu: 0.5`, which pods accept.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-preserve-unknown-fields": true, "maxLength": MAX_TEXT, "title": "quantity"})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn q(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_of_one_amount_are_equal() {
        for (a, b) in [("1", "1000m"), ("1.5Gi", "1536Mi"), ("1e3", "1k"), (".5", "500m"), ("+2.", "2"), ("1E", "1e18")]
        {
            assert_eq!(q(a), q(b));
        }
        assert_eq!(q("0.1") + q("0.2"), q("0.3"));
    }

    #[test]
    fn prints_as_kubernetes_does() {
        for (text, shown) in [("1024Mi", "1Gi"), ("0.5", "500m"), ("1.5Gi", "1536Mi"), ("2000", "2k"), ("0Gi", "0")] {
            assert_eq!(q(text).to_string(), shown);
        }
    }

    #[test]
    fn extremes_round_up_or_stop_at_the_largest_amount() {
        assert_eq!(q("1e-400"), q("1n"));
        assert_eq!(q("1e400"), Quantity::whole(i64::MAX));
        assert_eq!(q("0e400"), Quantity::ZERO);
    }

    #[test]
    fn refuses_what_kubernetes_refuses() {
        for text in ["", ".", "Gi", "1GB", "1K", "1 Gi", "1.2.3", "1e", "--1", "1e1.5", "٣"] {
            assert_eq!(text.parse::<Quantity>(), Err(BadQuantity(text.into())));
        }
    }
}
