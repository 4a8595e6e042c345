use anyhow::Result;
use http_body_util::BodyExt;
use nodepool::node::State;
use nodepool::raw::{Json, to_value};
use serde_json::{Value, json};

use crate::access::entrance;
use crate::cluster::Flags;
use crate::console;
use crate::nodes::{Handle, find_all};
use crate::output::{self, Table, cell, time_since, time_until};
use crate::record::NodeRecord;

const LOG_LINES: u32 = 20;

/// Show nodes in full: what was injected, the lease, each step so far, and a failed node's last log lines
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nodepool describe small-x7k2p9qd
  kubectl nodepool describe small-x7k2p9qd -o json")]
pub struct Args {
    /// The nodes
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
    /// Print the record of `list` instead, with `events` and the stored `object`
    #[arg(short, long, value_parser = ["json", "yaml"])]
    output: Option<String>,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let mut records = Vec::new();
        for handle in find_all(flags, &self.ids).await? {
            let mut record = to_value(&NodeRecord::of(&handle));
            let log = async { if handle.node.state() == State::Failed { last_lines(&handle).await } else { None } };
            let (events, log) = tokio::join!(events(&handle), log);
            (record["events"], record["log"], record["object"]) = (events.into(), log.into(), handle.object);
            records.push(record);
        }
        match &self.output {
            Some(format) => output::one_or_items(&records, format),
            None => console::print(records.iter().map(text).collect::<Vec<_>>().join("\n")),
        }
    }
}

/// Those whom a node is held for may see the node and not its events.
async fn events(handle: &Handle) -> Vec<Value> {
    let mut events = handle
        .events()
        .await
        .inspect_err(|error| console::warn(format!("cannot read the events: {error}")))
        .unwrap_or_default();
    // Times are in whole seconds, and versions keep the order within one.
    events.sort_by_key(|event| event["metadata"]["resourceVersion"].text().parse::<u64>().ok());
    let brief = |event: &Value| {
        let time = event["lastTimestamp"].some_text().or(event["metadata"]["creationTimestamp"].some_text());
        json!({"type": event["type"], "reason": event["reason"], "time": time, "message": event["message"]})
    };
    events.iter().map(brief).collect()
}

/// The end of a node's log, if it has one.
pub async fn last_lines(handle: &Handle) -> Option<String> {
    let log = entrance(&handle.node).log?;
    let url = log(handle, None).with("tailLines", LOG_LINES).with("limitBytes", 16 * 1024);
    let bytes = handle.cluster().stream(&url).await.ok()?.collect().await.ok()?.to_bytes();
    Some(String::from_utf8_lossy(&bytes).into_owned()).filter(|log| !log.is_empty())
}

/// A record, with its `events`, `log` and `object`, for people to read.
pub fn text(record: &Value) -> String {
    let object = &record["object"];
    let moment =
        |field: &str, relative: String| record[field].some_text().map(|at| format!("{at} ({relative})")).into();
    let guests = record["hold"]["for"].items().iter().map(|it| format!("{} {}", it["kind"].text(), it["name"].text()));
    let members = record["members"]
        .items()
        .iter()
        .map(|it| format!("{} ({})", it["name"].text(), if it["ready"] == true { "ready" } else { "not ready" }));
    let plain = "ID Label Pool Type State Message Holder Request Tags Namespace Address Host".split(' ');
    let mut fields: Vec<(&str, Value)> = plain.map(|name| (name, record[name.to_lowercase()].clone())).collect();
    fields.extend([
        ("Created", moment("created", time_since(&record["created"]) + " ago")),
        ("Expires", moment("expires", format!("in {}", time_until(&record["expires"])))),
        ("Held for", guests.collect()),
        ("Members", members.collect()),
        ("Charged", record["resources"].clone()),
    ]);
    for container in object["spec"]["containers"].items() {
        fields.extend([
            ("Container", container["name"].clone()),
            ("  Image", container["image"].clone()),
            ("  Privileged", (container["securityContext"]["privileged"] == true).into()),
            ("  Requests", container["resources"]["requests"].clone()),
            ("  Limits", container["resources"]["limits"].clone()),
        ]);
    }
    let mut rows: Vec<_> = fields
        .iter()
        .filter(|(_, value)| !value.is_blank())
        .map(|(name, value)| vec![format!("{name}:"), cell(value)])
        .collect();
    for (at, (key, value)) in object["metadata"]["labels"].entries().enumerate() {
        rows.push(vec![if at == 0 { "Labels:" } else { "" }.into(), cell(&json!({key: value}))]);
    }
    let mut text = Table::default().render(&rows);

    let event = |it: &Value| {
        vec![format!("  {}", time_since(&it["time"])), cell(&it["type"]), cell(&it["reason"]), cell(&it["message"])]
    };
    let events: Vec<_> = record["events"].items().iter().map(event).collect();
    text += if events.is_empty() { "Events: <none>\n" } else { "Events:\n" };
    text += &Table::default().render(&events);
    if let Some(log) = record["log"].some_text() {
        text += "Last log lines:\n";
        text.extend(log.lines().flat_map(|line| ["  ".into(), console::printable(line), "\n".into()]));
    }
    text
}
