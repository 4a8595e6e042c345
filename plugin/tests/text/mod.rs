//! The exact text of the tables and the main errors, from stored objects and with no cluster. `commands` includes this.

use std::sync::Arc;

use insta::assert_snapshot;
use jiff::{SignedDuration, Timestamp};
use kube::config::Kubeconfig;
use nodepool::{
    api::{Pool, PoolQuota, User},
    documents,
    json::to_value,
    kinds::{Kind, NodeType},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{describe, labels, quota, request_list, usage};
use crate::{
    access::{Shell, tunnel},
    cluster::{ApiError, Cluster, Flags},
    nodes::{ClusterPools, Handle, Listing, Source, no_access},
    output::{Column, Output},
    record::{self, NodeRecord},
    tenants::Tenancy,
    usage::{Key, Sums},
};

struct Stored {
    here: ClusterPools,
    quotas: Vec<PoolQuota>,
    handles: Vec<Handle>,
}

impl Stored {
    fn tenancy(&self) -> Tenancy {
        let sources = self.handles.iter().map(|it| (it.source.clone(), None)).collect();
        Tenancy::new(&self.here, &self.quotas, &Listing { handles: self.handles.clone(), sources })
    }

    fn quota_records(&self) -> Vec<quota::QuotaRecord> {
        let caller = User { username: "carol".into(), groups: Vec::new() };
        quota::tally(&self.here, &self.quotas, &caller, &self.handles, &self.tenancy())
    }
}

fn stored() -> Stored {
    read(include_str!("objects.yaml"))
}

fn shared() -> Stored {
    read(include_str!("shared.yaml"))
}

fn read(yaml: &str) -> Stored {
    let text = (1..=3).fold(yaml.to_owned(), |text, hours| {
        let moment = Timestamp::now() - SignedDuration::from_secs(hours * 3600 + 30);
        text.replace(&format!("AGO_{hours}"), &format!("{moment:.0}"))
    });
    let objects = documents::read("objects.yaml", text.as_bytes()).unwrap();
    let of = |kind: &'static str| objects.iter().map(|it| &it.value).filter(move |it| it["kind"] == kind);
    // It is never called.
    let flags = Flags { server: Some("https://127.0.0.1:1".into()), ..Flags::default() };
    let cluster = Cluster::in_context(&Kubeconfig::default(), None, &flags).unwrap();
    let pool = Arc::new(Pool::read(of("Pool").next().unwrap()).unwrap());
    let handles = Kind::ALL.into_iter().flat_map(|kind| {
        let source = Source { cluster: cluster.clone(), pool: pool.clone(), kind };
        of(kind.name()).map(move |object| source.handle(object.clone()))
    });
    let (handles, quotas) = (handles.collect(), of("PoolQuota").map(|it| PoolQuota::read(it).unwrap()).collect());
    Stored { here: ClusterPools { cluster, pools: vec![pool] }, quotas, handles }
}

/// The plain table, the wide one, and the JSON of each record on a line.
fn printed(columns: &[Column], rows: &[impl Serialize], records: &[impl Serialize]) -> String {
    let table = |format| {
        let output = Output { format, no_headers: false };
        let mut printer = output.printer(columns, false);
        printer.drop_unused_columns(rows.iter().map(|row| Ok(to_value(row)))).unwrap();
        printer.render(rows, &Value::Null)
    };
    let lines: Vec<_> = records.iter().map(|record| to_value(record).to_string()).collect();
    timeless(&[table(None), table("wide".parse().ok()), lines.join("\n")].join("\n"))
}

fn timeless(text: &str) -> String {
    let times = text.split([' ', '"']).filter(|word| word.parse::<Timestamp>().is_ok());
    times.fold(text.to_owned(), |text, time| text.replace(time, "TIME"))
}

#[test]
fn list() {
    let records: Vec<_> = stored().handles.iter().map(NodeRecord::of).collect();
    assert_snapshot!(printed(record::COLUMNS, &records, &records));
}

#[test]
fn labels() {
    let ClusterPools { cluster, pools } = stored().here;
    let records: Vec<_> = pools[0].spec.labels.iter().map(|it| labels::record(&cluster, &pools[0], it, true)).collect();
    assert_snapshot!(printed(labels::COLUMNS, &records, &records));
}

#[test]
fn quota() {
    let records = stored().quota_records();
    let rows: Vec<_> = records.iter().flat_map(quota::rows).collect();
    // The last column is a bar, which only a terminal gets.
    assert_snapshot!(printed(quota::COLUMNS.split_last().unwrap().1, &rows, &records));
}

#[test]
fn request_list() {
    let handles = stored().handles;
    let records = request_list::records(&handles, &[]);
    assert_snapshot!(printed(request_list::COLUMNS, &records, &records));
}

#[test]
fn labels_are_shown_as_admission_judges_and_charges_them() {
    let ClusterPools { cluster, pools } = shared().here;
    let shown = |label| to_value(&labels::record(&cluster, &pools[0], label, true));
    let shown: Vec<_> =
        pools[0].spec.labels.iter().map(shown).map(|it| json!([it["privileged"], it["requests"]])).collect();
    assert_eq!(shown, [json!([false, {}]), json!([true, {}]), json!([false, {"cpu": "8"}])]);
}

#[test]
fn list_with_controllers_pods() {
    let records: Vec<_> = shared().handles.iter().filter(|it| it.is_listed()).map(NodeRecord::of).collect();
    assert_snapshot!(printed(record::COLUMNS, &records, &records));
}

#[test]
fn quota_with_tenants() {
    let records = shared().quota_records();
    let rows = |of: fn(&_) -> Vec<Value>| records.iter().flat_map(of).collect::<Vec<_>>();
    let limits = printed(quota::COLUMNS.split_last().unwrap().1, &rows(quota::rows), &[(); 0]);
    assert_snapshot!(limits + &printed(quota::TENANT_COLUMNS, &rows(quota::tenant_rows), &records[..1]));
}

#[test]
fn request_list_with_tenants_and_a_priority_over_the_cap() {
    let stored = shared();
    let tenancies = [stored.tenancy()];
    let records = request_list::records(&stored.handles, &tenancies);
    assert_snapshot!(printed(request_list::COLUMNS, &records, &records));
}

#[test]
fn usage() {
    let seconds = |hours: f64| json!({"nodes": hours * 3600.0, "cpu": hours * 7200.0, "memory": hours * 3600.0 * 4_294_967_296.0});
    let rows = json!([
        {"pool": "ci", "tenant": "web", "user": "alice", "label": "small", "seconds": seconds(20.0), "jobs": 90, "warmHits": 70, "waitSeconds": 180, "longestWaitSeconds": 95.4},
        {"pool": "ci", "tenant": "ml", "user": "bob", "seconds": {"nodes": 18000, "nvidia.com/gpu": 36000}},
        {"pool": "ci", "tenant": "web", "user": "=cmd|'x'!A1;@SUM(1),\"q\"\n\u{1b}", "label": "small", "seconds": seconds(0.5), "jobs": 10},
    ]);
    let object =
        json!({"metadata": {"name": "2026-01-31"}, "format": 1, "through": "2026-02-01T00:00:00Z", "rows": rows});
    let printed = |by: &[Key]| {
        let mut sums = Sums::new(by);
        sums.add(&nodepool::metering::Day::read(&object).unwrap(), |_| true);
        let csv = String::from_utf8(usage::csv(by, &sums, true).unwrap()).unwrap();
        [usage::table(by, &sums, true), csv, to_value(&sums.records()[0]).to_string() + "\n"].join("\n")
    };
    assert_snapshot!([printed(&[Key::Tenant]), printed(&[Key::Day, Key::User, Key::Label])].join("\n"));
}

#[test]
fn describe() {
    let text = |handle: &Handle| {
        let mut record = to_value(&NodeRecord::of(handle));
        record["object"] = handle.object.clone();
        record["events"] =
            json!([{"type": "Normal", "reason": "Admitted", "time": record["created"], "message": "ok"}]);
        describe::text(&record)
    };
    assert_snapshot!(timeless(&stored().handles.iter().map(text).collect::<Vec<_>>().join("\n")));
}

fn refused(code: u16, message: &str, details: &Value) -> ApiError {
    ApiError::refused(code, json!({"message": message, "details": details}).to_string().as_bytes())
}

#[tokio::test]
async fn errors() {
    let handles = stored().handles;
    let typed = |r#type| {
        let mut handle = handles[0].clone();
        handle.node.r#type = r#type;
        handle
    };
    let shell = async |handle: &Handle, member| Shell::open(handle, member).await.err().unwrap().to_string();
    let errors = [
        shell(&handles[2], None).await,
        shell(&handles[0], Some("1")).await,
        shell(&typed(NodeType::Vm), Some("1")).await,
        shell(&typed(NodeType::Namespace), None).await,
        shell(&handles[3], Some("7")).await,
        tunnel::Port::of(&typed(NodeType::Namespace), None, 80).err().unwrap().to_string(),
        format!("{:#}", tunnel::refusal(refused(403, "pods \"small-x7k2p9qd\" is forbidden", &Value::Null))),
        no_access(["ci", "lab"]).to_string(),
        refused(401, "Unauthorized", &Value::Null).to_string(),
        refused(500, "failed calling webhook \"mutate.nodepool.dev\": EOF", &Value::Null).to_string(),
        ApiError::refused(502, b"Bad Gateway\n").to_string(),
    ];
    assert_snapshot!(errors.join("\n\n"));
}

#[test]
fn a_refusal_is_known_by_its_details_and_only_from_0_1_0_by_its_words() {
    let judged = |message, details| {
        let error = refused(403, message, &details);
        (error.is_no_room(), error.is_create_unauthorized())
    };
    let cause = |reason, field| json!({"causes": [{"reason": reason, "field": field}]});
    assert_eq!(judged("any words", cause("quota", "")), (true, false));
    assert_eq!(judged("any words", cause("quota", "spec.resourceClaims")), (false, false));
    assert_eq!(judged("the image \"has no room for\" is not allowed", cause("images", "spec")), (false, false));
    assert_eq!(judged("pool \"ci\" has no room for 1 node", Value::Null), (true, false));
    assert_eq!(judged("pool \"ci\" can never fit 9 cpu", Value::Null), (true, false));
    assert_eq!(judged("any words", json!({"kind": "pods"})), (false, true));
    assert_eq!(judged("cannot create resource", json!({"kind": "pods", "name": "small-1"})), (false, false));
}
