//! Tables as kubectl draws them.

use jiff::Timestamp;
use nodepool::raw::Json;
use nodepool::values::Span;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::console;

const GAP: usize = 3;
const BAR_WIDTH: u8 = 20;

/// A header, and the field of a record that is shown under it.
pub struct Column {
    pub header: &'static str,
    pub(super) field: &'static str,
    show: fn(&Value) -> String,
    wide: bool,
    pub(super) is_optional: bool,
}

impl Column {
    pub const CONTEXT: Self = Self::text("CONTEXT", "context");

    pub const fn text(header: &'static str, field: &'static str) -> Self {
        Self::drawn(header, field, cell)
    }

    pub const fn since(header: &'static str, field: &'static str) -> Self {
        Self::drawn(header, field, time_since)
    }

    pub const fn until(header: &'static str, field: &'static str) -> Self {
        Self::drawn(header, field, time_until)
    }

    /// `show` must return text that is safe for a terminal.
    pub const fn drawn(header: &'static str, field: &'static str, show: fn(&Value) -> String) -> Self {
        Self { header, field, show, wide: false, is_optional: false }
    }

    /// Shown only with `-o wide`.
    pub const fn wide(self) -> Self {
        Self { wide: true, ..self }
    }

    /// Left out of a list in which no record has a value for it.
    pub const fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    pub(super) fn is_shown(&self, wide: bool, with_context: bool) -> bool {
        (wide || !self.wide) && (with_context || self.field != Self::CONTEXT.field)
    }

    pub(super) fn cell(&self, record: &Value) -> String {
        (self.show)(&record[self.field])
    }
}

/// Any value on one line.
pub fn cell(value: &Value) -> String {
    let joined = |parts: Vec<String>| parts.join(",");
    match value {
        _ if value.is_blank() => "<none>".into(),
        Value::String(text) => one_line(text),
        Value::Array(items) => joined(items.iter().map(cell).collect()),
        Value::Object(map) => {
            joined(map.iter().map(|(key, value)| format!("{}={}", one_line(key), cell(value))).collect())
        }
        other => other.to_string(),
    }
}

fn one_line(text: &str) -> String {
    console::printable(text).replace(['\n', '\t'], " ")
}

pub fn time_since(moment: &Value) -> String {
    moment.text().parse().map_or_else(|_| cell(moment), |moment| rounded(Span::between(moment, Timestamp::now())))
}

pub fn time_until(moment: &Value) -> String {
    moment.text().parse().map_or_else(|_| cell(moment), |moment| rounded(Span::between(Timestamp::now(), moment)))
}

/// Coarser as it grows. Hours are rounded to the nearest, so that a lease that has just begun shows its length.
fn rounded(Span(seconds): Span) -> String {
    let hours = seconds.saturating_add(1800) / 3600;
    match seconds {
        ..120 => format!("{seconds}s"),
        120..28_800 => Span(seconds - seconds % 60).to_string(),
        _ if hours < 48 => format!("{hours}h"),
        _ if hours.is_multiple_of(24) || hours >= 192 => format!("{}d", hours / 24),
        _ => format!("{}d{}h", hours / 24, hours % 24),
    }
}

/// A bar that is filled to this share of its width, and goes on with `rest`.
pub fn bar(share: f64, rest: char) -> String {
    (0..BAR_WIDTH).map(|step| if f64::from(step) < share * f64::from(BAR_WIDTH) { '█' } else { rest }).collect()
}

/// Lays out rows. Columns only ever widen, so that the rows of a watch line up with those before them.
#[derive(Default)]
pub struct Table {
    widths: Vec<usize>,
}

impl Table {
    /// Makes room for a row that is still to come.
    pub fn measure(&mut self, row: &[String]) {
        self.widths.resize(self.widths.len().max(row.len()), 0);
        for (width, cell) in self.widths.iter_mut().zip(row) {
            *width = cell.width().max(*width);
        }
    }

    pub fn render(&mut self, rows: &[Vec<String>]) -> String {
        for row in rows {
            self.measure(row);
        }
        let mut text = String::new();
        for row in rows {
            let padded = row
                .iter()
                .zip(&self.widths)
                .map(|(cell, width)| cell.clone() + &" ".repeat(width + GAP - cell.width()));
            text += padded.collect::<String>().trim_end();
            text.push('\n');
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn later_rows_line_up_with_earlier_ones() {
        let mut table = Table::default();
        assert_eq!(table.render(&[vec!["small-1".into(), "ready".into()]]), "small-1   ready\n");
        assert_eq!(table.render(&[vec!["é".into(), "hold".into()]]), "é         hold\n");
        assert_eq!(table.render(&[vec!["日本".into(), "hold".into()]]), "日本      hold\n");
    }

    #[test]
    fn a_cell_cannot_add_a_row_or_drive_the_terminal() {
        assert_eq!(cell(&json!({"a\n": "b\n\u{1b}[0m", "c": ""})), "a =b \\u{1b}[0m,c=<none>");
    }

    #[test]
    fn ages_grow_coarser() {
        assert_eq!(
            [5, 125, 14_399, 90_000, 259_200].map(|seconds| rounded(Span(seconds))),
            ["5s", "2m", "3h59m", "25h", "3d"]
        );
    }

    #[test]
    fn a_hold_of_72_hours_that_has_just_begun_has_three_days_left() {
        assert_eq!([259_195, 86_395, 216_000].map(|seconds| rounded(Span(seconds))), ["3d", "24h", "2d12h"]);
    }
}
