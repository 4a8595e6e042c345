//! Zuul Nodepool's three lists, with its field names, for the scripts that read them.

use std::{collections::BTreeSet, net::IpAddr};

use jiff::Timestamp;
use nodepool::node::{State, Tenure};
use nodepool::raw::Json;
use nodepool::values::Span;
use serde::Deserialize;
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use super::view::{Shown, View};
use crate::output;

/// Each field's key in JSON, and its heading in text.
type Fields = &'static [(&'static str, &'static str)];

const NODE_FIELDS: Fields = &[
    ("id", "ID"),
    ("provider", "Provider"),
    ("label", "Label"),
    ("server_id", "Server ID"),
    ("public_ipv4", "Public IPv4"),
    ("ipv6", "IPv6"),
    ("state", "State"),
    ("age", "Age"),
    ("locked", "Locked"),
    ("pool", "Pool"),
    ("hostname", "Hostname"),
    ("private_ipv4", "Private IPv4"),
    ("AZ", "AZ"),
    ("username", "Username"),
    ("connection_port", "Port"),
    ("launcher", "Launcher"),
    ("allocated_to", "Allocated To"),
    ("hold_job", "Hold Job"),
    ("comment", "Comment"),
    ("user_data", "User Data"),
    ("driver_data", "Driver Data"),
];
const REQUEST_FIELDS: Fields = &[
    ("id", "Request ID"),
    ("relative_priority", "Priority"),
    ("state", "State"),
    ("requestor", "Requestor"),
    ("node_types", "Node Types"),
    ("nodes", "Nodes"),
    ("declined_by", "Declined By"),
    ("event_id", "Event ID"),
];

#[derive(Clone, Copy)]
pub enum List {
    Nodes,
    Requests,
    Labels,
}

#[derive(Deserialize)]
pub struct Query {
    fields: Option<String>,
    node_id: Option<String>,
}

pub struct Table {
    fields: Vec<(&'static str, &'static str)>,
    rows: Vec<Value>,
}

impl List {
    pub fn table(self, view: &View, query: &Query) -> Result<Table, String> {
        let (known, rows): (Fields, _) = match self {
            Self::Nodes => {
                // To Nodepool, what still waits is a request and not yet a node.
                let wanted = |Shown { node, .. }: &&Shown| {
                    node.tenure != Tenure::Plain
                        && node.state() != State::Queued
                        && query.node_id.as_ref().is_none_or(|id| *id == node.id)
                };
                (NODE_FIELDS, view.nodes.iter().filter(wanted).map(node).collect())
            }
            Self::Requests => {
                (REQUEST_FIELDS, view.page["requests"].items().iter().map(|it| request(view, it)).collect())
            }
            Self::Labels => {
                let names: BTreeSet<_> = view.page["labels"].items().iter().map(|it| it["name"].text()).collect();
                (&[("label", "Label")], names.into_iter().map(|name| json!({"label": name})).collect())
            }
        };
        let field = |key: &str| {
            known.iter().copied().find(|(it, _)| *it == key).ok_or_else(|| {
                let keys: Vec<_> = known.iter().map(|(key, _)| *key).collect();
                format!("there is no field {key:?}; choose from {}\n", keys.join(", "))
            })
        };
        let fields = match query.fields.as_deref().filter(|keys| !keys.is_empty()) {
            Some(keys) => keys.split(',').map(field).collect::<Result<_, _>>()?,
            None => known.to_vec(),
        };
        Ok(Table { fields, rows })
    }
}

/// Fields that mean nothing here are left out, and so are null.
fn node(shown: &Shown) -> Value {
    let (Shown { node, pool, .. }, record) = (shown, shown.record());
    let address = node.address.as_deref().unwrap_or_default();
    let socket = address.parse::<std::net::SocketAddr>().ok();
    let ip = socket.map(|socket| socket.ip()).or(address.parse().ok());
    let since = node.held_since.filter(|_| node.state() == State::Hold).or(node.ready_at.max(node.started));
    let Span(age) = Span::between(since.unwrap_or(node.created), Timestamp::now());
    json!({
        "id": node.id,
        "provider": pool.provider(),
        "label": node.label.as_slice(),
        "server_id": node.uid,
        "ipv6": ip.filter(IpAddr::is_ipv6),
        "state": node.state().name(),
        "age": format!("{:02}:{:02}:{:02}:{:02}", age / 86_400, age / 3600 % 24, age / 60 % 60, age % 60),
        "locked": if node.tenure == Tenure::Leased && node.state() != State::Hold { "locked" } else { "unlocked" },
        "pool": pool.name(),
        "hostname": node.id,
        "private_ipv4": ip.filter(IpAddr::is_ipv4),
        "connection_port": socket.map(|socket| socket.port()),
        "allocated_to": record["request"],
        "comment": record["hold"]["reason"],
        "user_data": Some(&record["tags"]).filter(|tags| !tags.is_blank()),
    })
}

fn request(view: &View, record: &Value) -> Value {
    let first = view.nodes.iter().find(|it| record["nodes"][0] == *it.node.id);
    json!({
        "id": record["id"],
        "relative_priority": record["priority"],
        "state": "requested",
        "requestor": record["holder"],
        "node_types": record["labels"],
        "nodes": record["nodes"],
        "declined_by": [],
        "event_id": first.map(|it| it.record()["tags"]["event_id"].take()),
    })
}

impl Table {
    pub fn json(&self) -> String {
        let row = |row: &Value| self.fields.iter().map(|(key, _)| (*key, row[key].clone())).collect::<Value>();
        self.rows.iter().map(row).collect::<Value>().to_string()
    }

    /// Ruled as Nodepool's are, since scripts split the lines at `|`.
    pub fn text(&self) -> String {
        let cell =
            |value: &Value| if value.is_blank() { "None".into() } else { output::cell(value).replace('|', "¦") };
        let mut lines = vec![self.fields.iter().map(|(_, heading)| (*heading).to_owned()).collect::<Vec<_>>()];
        lines.extend(self.rows.iter().map(|row| self.fields.iter().map(|(key, _)| cell(&row[key])).collect()));
        let width = |column: usize| lines.iter().map(|line| line[column].width()).max().unwrap_or(0);
        let widths: Vec<_> = (0..self.fields.len()).map(width).collect();
        let rule = format!("+-{}-+\n", widths.iter().map(|width| "-".repeat(*width)).collect::<Vec<_>>().join("-+-"));
        let draw = |line: &Vec<String>| {
            let padded = line.iter().zip(&widths).map(|(text, width)| text.clone() + &" ".repeat(width - text.width()));
            format!("| {} |\n", padded.collect::<Vec<_>>().join(" | "))
        };
        format!("{rule}{}{rule}{}{rule}", draw(&lines[0]), lines[1..].iter().map(draw).collect::<String>())
    }
}
