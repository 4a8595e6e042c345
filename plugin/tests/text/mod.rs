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

use super::{describe, labels, quota, request_list};
use crate::{
    access::{Shell, tunnel},
    cluster::{ApiError, Cluster, Flags},
    nodes::{ClusterPools, Handle, Source, no_access},
    output::{Column, Output},
    record::{self, NodeRecord},
};

struct Stored {
    here: ClusterPools,
    quotas: Vec<PoolQuota>,
    handles: Vec<Handle>,
}

fn stored() -> Stored {
    let text = (1..=3).fold(include_str!("objects.yaml").to_owned(), |text, hours| {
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
    let table = |format| Output { format, no_headers: false }.printer(columns, false).render(rows, &Value::Null);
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
    let Stored { here, quotas, handles } = stored();
    let records = quota::tally(&here, &quotas, &User { username: "carol".into(), groups: Vec::new() }, &handles);
    let rows: Vec<_> = records.iter().flat_map(quota::rows).collect();
    // The last column is a bar, which only a terminal gets.
    assert_snapshot!(printed(quota::COLUMNS.split_last().unwrap().1, &rows, &records));
}

#[test]
fn request_list() {
    let handles = stored().handles;
    let records = request_list::records(&handles);
    assert_snapshot!(printed(request_list::COLUMNS, &records, &records));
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
