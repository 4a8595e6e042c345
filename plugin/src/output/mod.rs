//! `-o`: records as a table, names, JSON, YAML or a JSONPath template.

mod jsonpath;
mod spool;
mod table;

use std::str::FromStr;

use anyhow::Result;
pub use jsonpath::JsonPath;
use jsonpath::Template;
use nodepool::documents;
use nodepool::raw::{Json, to_value};
use serde::Serialize;
use serde_json::{Value, json};
pub use spool::{Slot, Spool};
pub use table::{Column, Table, bar, cell, time_since, time_until};

use crate::console;

/// A long result is written in parts of about this size.
const PART: usize = 64 << 10;

/// The value of `-o`.
#[derive(Clone, Debug)]
pub enum Format {
    Wide,
    Name,
    Json,
    Yaml,
    JsonPath(Template),
    Columns(Vec<(String, JsonPath)>),
}

impl Format {
    pub const WORDS: [&str; 6] = ["wide", "name", "json", "yaml", "jsonpath=", "custom-columns="];
}

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let column = |spec: &str| {
            let (header, path) = spec.split_once(':').ok_or(format!("write the column {spec:?} as HEADER:.field"))?;
            Ok::<_, String>((header.to_owned(), path.parse()?))
        };
        match text.split_once('=').unwrap_or((text, "")) {
            ("wide", "") => Ok(Self::Wide),
            ("name", "") => Ok(Self::Name),
            ("json", "") => Ok(Self::Json),
            ("yaml", "") => Ok(Self::Yaml),
            ("jsonpath", template) => template.parse().map(Self::JsonPath),
            ("custom-columns", specs) => specs.split(',').map(column).collect::<Result<_, _>>().map(Self::Columns),
            _ => Err(format!("use one of {}", Self::WORDS.join(", "))),
        }
    }
}

// The flags of a command that prints records. A doc comment here would become its help.
#[derive(clap::Args, Default)]
pub struct Output {
    /// wide, name, json, yaml, jsonpath=TEMPLATE or custom-columns=HEADER:.field,...
    #[arg(short = 'o', long = "output", value_name = "FORMAT")]
    pub format: Option<Format>,
    /// Print a table without its header
    #[arg(long)]
    pub no_headers: bool,
}

/// Prints records; a table keeps its widths from one call to the next.
pub struct Printer<'a> {
    output: &'a Output,
    columns: Vec<&'a Column>,
    table: Table,
    header_due: bool,
}

impl Output {
    /// The first column is what `-o name` prints. [`Column::CONTEXT`] is shown only `with_context`.
    pub fn printer<'a>(&'a self, columns: &'a [Column], with_context: bool) -> Printer<'a> {
        let wide = matches!(self.format, Some(Format::Wide));
        let columns = columns.iter().filter(|column| column.is_shown(wide, with_context)).collect();
        Printer { output: self, columns, table: Table::default(), header_due: !self.no_headers }
    }

    pub fn is_table(&self) -> bool {
        matches!(self.format, None | Some(Format::Wide))
    }
}

impl Printer<'_> {
    /// A whole result. For people, an empty one is a note that there are no `things`.
    pub fn list(&mut self, records: &[impl Serialize], things: &str) -> Result<()> {
        self.list_of(records, |record| Ok(to_value(record)), things)
    }

    /// As [`Self::list`], for records that `fetch` gives one at a time, perhaps twice.
    pub fn list_of<T>(&mut self, items: &[T], fetch: impl Fn(&T) -> Result<Value>, things: &str) -> Result<()> {
        if items.is_empty() && self.output.is_table() {
            console::note(format!("No {things} found."));
            return Ok(());
        }
        if self.output.is_table() && self.columns.iter().any(|column| column.is_optional) {
            self.drop_unused_columns(items.iter().map(&fetch))?;
        }
        let mut text = String::new();
        self.write(items, fetch, |more| {
            text += more;
            if text.len() < PART { Ok(()) } else { console::print(std::mem::take(&mut text)) }
        })?;
        console::print(text)
    }

    /// Leaves out the optional columns that none of these records has a value for.
    pub fn drop_unused_columns(&mut self, records: impl Iterator<Item = Result<Value>>) -> Result<()> {
        let mut unused: Vec<_> = self.columns.iter().filter(|it| it.is_optional).map(|it| it.field).collect();
        for record in records {
            let record = record?;
            unused.retain(|field| record[*field].is_null());
        }
        self.columns.retain(|column| !unused.contains(&column.field));
        Ok(())
    }

    /// Gives `out` what [`Self::render`] would make of all the records, piece by piece.
    fn write<T>(
        &mut self,
        items: &[T],
        fetch: impl Fn(&T) -> Result<Value>,
        mut out: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let whole = |records: Vec<Value>| Value::from_iter([("items", records)]);
        let (head, joint, tail) = match &self.output.format {
            format if items.is_empty() || matches!(format, Some(Format::JsonPath(_))) => {
                let whole = whole(items.iter().map(fetch).collect::<Result<_>>()?);
                return out(&self.render(&[(); 0], &whole));
            }
            Some(Format::Json) => ("{\n  \"items\": [\n", ",\n", "\n  ]\n}\n"),
            Some(Format::Yaml) => ("items:\n", "", ""),
            Some(Format::Name) => ("", "", ""),
            _ => {
                for item in items {
                    self.table.measure(&self.row(&fetch(item)?));
                }
                ("", "", "")
            }
        };
        for (at, item) in items.iter().enumerate() {
            let whole = whole(vec![fetch(item)?]);
            let text = self.render(whole["items"].items(), &whole);
            out(if at == 0 { head } else { joint })?;
            out(text.strip_prefix(head).and_then(|text| text.strip_suffix(tail)).unwrap_or(&text))?;
        }
        out(tail)
    }

    /// The record without the fields that it would not print.
    pub fn narrow(&self, mut record: Value) -> Value {
        let is_shown = |field: &str| match &self.output.format {
            Some(Format::Json | Format::Yaml) => true,
            Some(Format::JsonPath(template)) => template.may_read(field),
            Some(Format::Columns(columns)) => columns.iter().any(|(_, path)| path.may_read(field)),
            None | Some(Format::Wide | Format::Name) => self.columns.iter().any(|column| column.field == field),
        };
        if let Some(fields) = record.as_object_mut() {
            fields.retain(|field, _| is_shown(field));
        }
        record
    }

    /// Whether a reader could tell the two apart.
    pub fn shows_change(&self, old: &impl Serialize, new: &impl Serialize) -> bool {
        let (old, new) = (&to_value(old), &to_value(new));
        if self.output.is_table() {
            self.columns.iter().any(|column| column.cell(old) != column.cell(new))
        } else {
            old != new
        }
    }

    /// One record of a stream.
    pub fn one(&mut self, record: &impl Serialize) -> Result<()> {
        let separator = if matches!(self.output.format, Some(Format::Yaml)) { "---\n" } else { "" };
        console::print(separator.to_owned() + &self.render(&[record], &to_value(record)))
    }

    /// The text of these records: a line for each, or else the document `whole` that holds them.
    pub fn render(&mut self, records: &[impl Serialize], whole: &Value) -> String {
        let records = records.iter().map(to_value);
        let header = match &self.output.format {
            Some(Format::Json) => return format!("{whole:#}\n"),
            Some(Format::Yaml) => return documents::to_yaml(whole),
            Some(Format::JsonPath(template)) => return console::printable(&template.render(whole)),
            Some(Format::Name) => return records.map(|record| self.columns[0].cell(&record) + "\n").collect(),
            Some(Format::Columns(columns)) => columns.iter().map(|(header, _)| header.clone()).collect(),
            None | Some(Format::Wide) => self.columns.iter().map(|column| column.header.into()).collect(),
        };
        self.rows(header, records.map(|record| self.row(&record)).collect())
    }

    fn row(&self, record: &Value) -> Vec<String> {
        if let Some(Format::Columns(columns)) = &self.output.format {
            columns.iter().map(|(_, path)| cell(&path.select(record).into_iter().cloned().collect())).collect()
        } else {
            self.columns.iter().map(|column| column.cell(record)).collect()
        }
    }

    fn rows(&mut self, header: Vec<String>, mut rows: Vec<Vec<String>>) -> String {
        if std::mem::take(&mut self.header_due) {
            rows.insert(0, header);
        }
        self.table.render(&rows)
    }
}

/// Prints one value as `json`, or else as YAML.
pub fn document(value: &Value, format: &str) -> Result<()> {
    console::print(if format == "json" { format!("{value:#}\n") } else { documents::to_yaml(value) })
}

/// As [`document`], for the only one of `values`, or for several as `items`.
pub fn one_or_items(values: &[Value], format: &str) -> Result<()> {
    if let [only] = values { document(only, format) } else { document(&json!({"items": values}), format) }
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use super::*;

    const COLUMNS: &[Column] = &[Column::text("ID", "id"), Column::text("NOTE", "note").wide()];

    #[test]
    fn a_list_reads_the_same_in_pieces_and_without_the_fields_that_are_not_shown() {
        let records = [
            json!({"id": "a", "note": "two\nlines\n\n", "tags": {}}),
            json!({"id": "the-widest", "note": null, "tags": {"job": "1"}}),
            json!({"id": "c", "note": "items:\n", "tags": {"job": "2"}}),
        ];
        for format in ["wide", "name", "json", "yaml", "jsonpath={.items[*].id}", "custom-columns=J:.tags.job,I:.id"] {
            let output = Output { format: format.parse().ok(), no_headers: false };
            for count in 0..=records.len() {
                let (records, mut pieces) = (&records[..count], String::new());
                let narrow = |record: &Value| Ok(output.printer(COLUMNS, false).narrow(record.clone()));
                output.printer(COLUMNS, false).write(records, narrow, |text| Ok(pieces.write_str(text)?)).unwrap();
                assert_eq!(pieces, output.printer(COLUMNS, false).render(records, &json!({"items": records})));
            }
        }
    }
}
