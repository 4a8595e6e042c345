//! `-o`: records as a table, names, JSON, YAML or a JSONPath template.

mod jsonpath;
mod table;

use std::str::FromStr;

use anyhow::Result;
pub use jsonpath::JsonPath;
use jsonpath::Template;
use nodepool::documents;
use nodepool::raw::to_value;
use serde::Serialize;
use serde_json::{Value, json};
pub use table::{Column, Table, cell, time_since, time_until};

use crate::console;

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
        if records.is_empty() && self.output.is_table() {
            console::note(format!("No {things} found."));
            return Ok(());
        }
        console::print(self.render(records, &json!({"items": records})))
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
        let records: Vec<_> = records.iter().map(to_value).collect();
        match &self.output.format {
            Some(Format::Json) => format!("{whole:#}\n"),
            Some(Format::Yaml) => documents::to_yaml(whole),
            Some(Format::JsonPath(template)) => console::printable(&template.render(whole)),
            Some(Format::Name) => records.iter().map(|record| self.columns[0].cell(record) + "\n").collect(),
            Some(Format::Columns(columns)) => {
                let row = |record| {
                    columns.iter().map(|(_, path)| cell(&path.select(record).into_iter().cloned().collect())).collect()
                };
                self.rows(columns.iter().map(|(header, _)| header.clone()).collect(), records.iter().map(row).collect())
            }
            None | Some(Format::Wide) => {
                let row = |record| self.columns.iter().map(|column| column.cell(record)).collect();
                self.rows(self.columns.iter().map(|it| it.header.into()).collect(), records.iter().map(row).collect())
            }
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
