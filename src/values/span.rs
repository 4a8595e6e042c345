//! Lengths of time as people type them: `90s`, `1h30m`, `2d`.

use std::{borrow::Cow, fmt, str::FromStr};

use jiff::{SignedDuration, Timestamp};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const UNITS: [(char, u32); 4] = [('d', 86_400), ('h', 3600), ('m', 60), ('s', 1)];

/// A whole number of seconds, up to 136 years.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub u32);

/// Text that is not a duration.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a duration; write whole numbers with units, like 90s, 1h30m or 2d")]
pub struct BadSpan(String);

impl Span {
    /// This many minutes.
    pub const fn minutes(count: u32) -> Self {
        Self(count * 60)
    }

    /// This many hours.
    pub const fn hours(count: u32) -> Self {
        Self(count * 3600)
    }

    /// The time from `start` to `end`; zero if `end` comes first.
    pub fn between(start: Timestamp, end: Timestamp) -> Self {
        Self(u32::try_from(end.duration_since(start).as_secs().max(0)).unwrap_or(u32::MAX))
    }

    /// The moment this long after `start`.
    pub fn after(self, start: Timestamp) -> Timestamp {
        start.checked_add(SignedDuration::from_secs(self.0.into())).unwrap_or(Timestamp::MAX)
    }
}

impl From<Span> for std::time::Duration {
    fn from(span: Span) -> Self {
        Self::from_secs(span.0.into())
    }
}

impl FromStr for Span {
    type Err = BadSpan;

    fn from_str(text: &str) -> Result<Self, BadSpan> {
        let add = |total: u32, part: &str| {
            let (count, seconds) =
                UNITS.iter().find_map(|(unit, seconds)| Some((part.strip_suffix(*unit)?, seconds)))?;
            total.checked_add(count.parse::<u32>().ok()?.checked_mul(*seconds)?)
        };
        let seconds = match text {
            "" => None,
            "0" => Some(0),
            _ => text.split_inclusive(|c: char| !c.is_ascii_digit()).try_fold(0, add),
        };
        seconds.map(Self).ok_or_else(|| BadSpan(text.chars().take(32).collect()))
    }
}

/// Days are left as hours, which is how Kubernetes writes durations.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rest = self.0;
        for (unit, seconds) in &UNITS[1..] {
            if rest >= *seconds || (self.0 == 0 && *seconds == 1) {
                write!(f, "{}{unit}", rest / seconds)?;
                rest %= seconds;
            }
        }
        Ok(())
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

impl JsonSchema for Span {
    fn schema_name() -> Cow<'static, str> {
        "Span".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "maxLength": 32, "title": "duration"})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_and_prints_units() {
        for (text, seconds, shown) in
            [("90s", 90, "1m30s"), ("2d", 172_800, "48h"), ("1h0m5s", 3605, "1h5s"), ("0", 0, "0s")]
        {
            assert_eq!(text.parse(), Ok(Span(seconds)));
            assert_eq!(Span(seconds).to_string(), shown);
        }
    }

    #[test]
    fn refuses_bare_numbers_fractions_and_overflow() {
        for text in ["", "5", "1.5h", "-1h", "h", "10ms", "99999999999s", "50000d", "1é"] {
            assert_eq!(text.parse::<Span>(), Err(BadSpan(text.into())));
        }
    }
}
