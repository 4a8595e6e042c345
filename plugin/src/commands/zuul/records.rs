//! The JSON that Zuul and its launchers keep in ZooKeeper. Others write it too, so what is missing reads as empty.

use std::collections::BTreeMap;

use jiff::Timestamp;
use nodepool::api::Subject;
use nodepool::node::{Hold, Node};
use nodepool::raw::{Json, to_text};
use nodepool::values::Span;
use serde_json::{Value, json, value::RawValue};

/// How the name of each of our providers begins. Nodepool leaves alone the nodes of a provider that it does not know.
pub const PROVIDER: &str = "kubectl-nodepool-";
/// How the reason of a hold begins that is Zuul's to end.
const AUTOHOLD: &str = "Zuul's autohold";

pub type Fields = BTreeMap<String, Box<RawValue>>;

fn parsed(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap_or_default()
}

fn texts(list: &Value) -> Vec<String> {
    list.items().iter().map(|it| it.text().to_owned()).collect()
}

fn owned(text: &Value) -> Option<String> {
    text.some_text().map(str::to_owned)
}

fn seconds(time: Timestamp) -> f64 {
    time.as_duration().as_secs_f64()
}

/// A launcher's pool, as it is registered for the others to see.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Registration {
    pub id: String,
    pub name: String,
    pub provider: String,
    pub labels: Vec<String>,
    /// Lower wins.
    pub priority: i64,
    /// It is waiting for room.
    pub paused: bool,
}

impl Registration {
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let it = parsed(bytes);
        Some(Self {
            id: owned(&it["id"])?,
            name: it["name"].text().into(),
            provider: it["provider_name"].text().into(),
            labels: texts(&it["supported_labels"]),
            priority: it["priority"].as_i64().unwrap_or(100),
            paused: it["paused"] == true,
        })
    }

    pub fn to_json(&self) -> Value {
        json!({
            "id": self.id, "kind": "pool", "hostname": self.provider, "name": self.name, "provider_name": self.provider,
            "supported_labels": self.labels, "priority": self.priority, "paused": self.paused,
            "state": "running", "version": env!("CARGO_PKG_VERSION"), "model_api": 0,
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Requested,
    Pending,
    /// Fulfilled or failed.
    Answered,
}

/// Zuul's request for one nodeset.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The pipeline's precedence, a dash, and a sequence number.
    pub id: String,
    /// Of the znode; each write adds one.
    pub version: i32,
    pub is_locked: bool,
    pub stage: Stage,
    pub labels: Vec<String>,
    pub declined_by: Vec<String>,
    /// That of a paused parent's nodes.
    pub preferred: Option<String>,
    pub relative_priority: i64,
    pub requestor: String,
    pub tenant: Option<String>,
    /// The job's name, its pipeline's, and the like.
    pub tags: BTreeMap<String, String>,
    /// Kept as written: trace IDs have 128 bits, and would be rounded.
    pub fields: Fields,
}

impl Request {
    pub fn read(id: &str, bytes: &[u8], version: i32, is_locked: bool) -> Option<Self> {
        let (fields, it) = (serde_json::from_slice(bytes).ok()?, parsed(bytes));
        let tags = it["requestor_data"].entries().chain([("event_id", &it["event_id"])]);
        Some(Self {
            id: id.into(),
            version,
            is_locked,
            stage: match it["state"].text() {
                "requested" => Stage::Requested,
                "pending" => Stage::Pending,
                _ => Stage::Answered,
            },
            labels: texts(&it["node_types"]),
            declined_by: texts(&it["declined_by"]),
            preferred: owned(&it["provider"]),
            relative_priority: it["relative_priority"].as_i64().unwrap_or(0),
            requestor: it["requestor"].text().into(),
            tenant: owned(&it["tenant_name"]),
            tags: tags.filter_map(|(key, value)| Some((key.to_owned(), owned(value)?))).collect(),
            fields,
        })
    }

    /// 100, 200 or 300 for a high, normal or low pipeline, less one for the child of a paused job.
    pub fn precedence(&self) -> i64 {
        self.id.split('-').next().and_then(|digits| digits.parse::<u16>().ok()).map_or(200, i64::from)
    }

    /// The request in another state, with all that is not a launcher's to write left as it was.
    pub fn rewritten(&self, state: &str, nodes: &[String], now: Timestamp) -> String {
        let ours = json!({"state": state, "state_time": seconds(now), "nodes": nodes, "declined_by": self.declined_by});
        let mut fields = self.fields.clone();
        fields.extend(serde_json::from_str::<Fields>(&ours.to_string()).unwrap_or_default());
        to_text(&fields)
    }
}

/// What Zuul knows of one of our nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub version: i32,
    pub is_locked: bool,
    pub state: String,
    pub request: Option<String>,
    /// Our ID of the node.
    pub node: Option<String>,
    /// The ID of the registration that served it.
    pub launcher: String,
    pub hold_reason: String,
    pub hold_end: Option<Timestamp>,
}

impl Record {
    /// `None` if it is another launcher's. Locking a node that has just gone leaves an empty one, which anyone may remove.
    pub fn read(bytes: &[u8], version: i32) -> Option<Self> {
        let it = parsed(bytes);
        let since = it["state_time"].as_f64().and_then(|at| jiff::SignedDuration::try_from_secs_f64(at).ok());
        let since = since.and_then(|at| Timestamp::from_duration(at).ok());
        let length = it["hold_expiration"].as_u64().filter(|it| *it > 0).and_then(|it| u32::try_from(it).ok());
        (bytes.is_empty() || it["provider"].text().starts_with(PROVIDER)).then(|| Self {
            version,
            is_locked: false,
            state: it["state"].text().into(),
            request: owned(&it["allocated_to"]),
            node: owned(&it["external_id"]),
            launcher: it["launcher"].text().into(),
            hold_reason: format!("{AUTOHOLD} of {:.500}: {:.500}", it["hold_job"].text(), it["comment"].text()),
            hold_end: since.zip(length).map(|(since, length)| Span(length).after(since)),
        })
    }

    /// Zuul's hold as ours, which lasts no longer than `longest`.
    pub fn hold(&self, guests: Vec<Subject>, longest: Span, now: Timestamp) -> Hold {
        let ttl = self.hold_end.map(|end| Span::between(now, end).max(Span(1)).min(longest));
        Hold { reason: self.hold_reason.clone(), guests, ttl }
    }
}

/// Whether a person has put the node on hold, so that it stays when Zuul is done with it.
pub fn is_held_by_hand(node: &Node) -> bool {
    node.hold.as_ref().is_some_and(|hold| !hold.reason.starts_with(AUTOHOLD))
}

/// A record that takes a number, and names no node yet.
pub fn blank(request: &Request, label: &str, pool: &Registration, now: Timestamp) -> Value {
    json!({
        "state": "init", "state_time": seconds(now), "created_time": seconds(now), "type": [label],
        "allocated_to": request.id, "tenant_name": request.tenant, "requestor": request.requestor,
        "provider": pool.provider, "pool": pool.name, "launcher": pool.id,
    })
}

/// Adds a node to a [`blank`] record. `facts` say how to get in.
pub fn ready(mut record: Value, node: &Node, facts: &Value) -> Value {
    let (cores, ram) = (node.charge.of("cpu").approximate(), node.charge.of("memory").ceil() >> 20);
    let own = json!({
        "state": "ready", "external_id": node.id, "host_id": node.host,
        "resources": {"instances": 1, "cores": cores, "ram": ram},
    });
    for (key, value) in own.entries().chain(facts.entries()) {
        record[key] = value.clone();
    }
    record
}
