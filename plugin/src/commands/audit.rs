use std::path::PathBuf;

use anyhow::{Context, Result};
use nodepool::admission::preview;
use nodepool::api::Pool;
use nodepool::raw::{Json, Meta, keys};
use nodepool::state::{Index, Namespace};
use serde_json::{Value, json};

use super::check::explain;
use crate::cluster::{Cluster, Flags, Url};
use crate::console;
use crate::nodes::concurrently;
use crate::output::{Column, Output};
use crate::policy::{self, KINDS};

const COLUMNS: &[Column] = &columns(Column::text("NAMESPACE", "namespace").wide());
/// For where a pool's name does not tell the namespace.
const WITH_NAMESPACE: &[Column] = &columns(Column::text("NAMESPACE", "namespace"));

const fn columns(namespace: Column) -> [Column; 5] {
    let (workload, pool) = (Column::text("WORKLOAD", "workload"), Column::text("POOL", "pool"));
    [workload, pool, namespace, Column::text("VERDICT", "verdict"), Column::text("DETAIL", "detail")]
}

/// List the live workloads that the policy would deny or change, were they submitted again
///
/// Pools are judged as if they enforced, in their own namespaces and those that they select. Quota is left aside, and nothing is changed.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # Before going from enforcement: Warn to Enforce
  kubectl nodepool audit --pool ci

  # Before applying a policy
  kubectl nodepool audit --pools pools.yaml -o json")]
pub struct Args {
    /// Judge by the Pools in this file or folder, which need not be applied; may be repeated. Default: the cluster's
    #[arg(long, value_name = "FILE")]
    pools: Vec<PathBuf>,
    /// Only this pool
    #[arg(long, value_name = "POOL")]
    pool: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let mut index = preview::enforcing(&policy::load(&self.pools, flags).await?);
        let cluster = Cluster::connect(flags)?;
        let has_joined = join_selected(&cluster, &mut index, flags).await?;
        let mut records = Vec::new();
        for pool in policy::chosen(index.catalog(), self.pool.as_deref(), flags)? {
            let is_wanted = |namespace: &&str| flags.only_namespace().is_none_or(|only| only == *namespace);
            for namespace in index.catalog().namespaces_of(pool).filter(is_wanted) {
                let live = workloads(&cluster, pool, namespace).await?;
                records.extend(live.iter().filter_map(|object| record(&index, pool, object)));
            }
        }
        if self.output.is_table() {
            records = records.iter().flat_map(rows).collect();
        }
        self.output
            .printer(if has_joined { WITH_NAMESPACE } else { COLUMNS }, false)
            .list(&records, "workloads to deny or change")
    }
}

/// Puts each namespace into the pool that selects it, as the keeper would. Returns whether there was any.
async fn join_selected(cluster: &Cluster, index: &mut Index, flags: &Flags) -> Result<bool> {
    if index.catalog().selectors().is_empty() {
        return Ok(false);
    }
    let url = Url::of("v1", "Namespace", None);
    let answer = match flags.only_namespace() {
        Some(only) => cluster.get_if_any(&url.join(only)).await.map(Vec::from_iter),
        None => cluster.list(&url).await,
    };
    let namespaces = match answer {
        Err(error) if error.is_forbidden() => {
            console::warn("not audited, since you may not read them: the namespaces that pools select");
            return Ok(false);
        }
        answer => answer.context("cannot see which namespaces the pools select")?,
    };
    // Another pool's own never joins, and that pool may be missing from the files.
    let is_free = |it: &&Value| it.label(keys::POOL).is_none() || it.label(keys::JOINED).is_some();
    let mut any = false;
    for namespace in namespaces.iter().filter(is_free) {
        let pool = index.catalog().pool_for(namespace).map(|policy| policy.pool.name().to_owned());
        let joined = pool.map(|pool| Namespace { pool, joined: true, ..Namespace::default() });
        any |= index.put_namespace(namespace.name(), joined);
    }
    Ok(any)
}

async fn workloads(cluster: &Cluster, pool: &Pool, namespace: &str) -> Result<Vec<Value>> {
    let list = async |(version, kind)| cluster.list(&Url::of(version, kind, Some(namespace))).await;
    let (mut objects, mut forbidden) = (Vec::new(), Vec::new());
    for ((version, kind), answer) in KINDS.into_iter().zip(concurrently(KINDS.into_iter().map(list)).await) {
        match answer {
            Err(error) if error.is_not_found() => {}
            Err(error) if error.is_forbidden() => forbidden.push(kind),
            answer => {
                for mut object in answer.with_context(|| format!("cannot audit pool {:?}", pool.name()))? {
                    (object["apiVersion"], object["kind"]) = (version.into(), kind.into());
                    objects.push(object);
                }
            }
        }
    }
    if !forbidden.is_empty() {
        let place =
            if namespace == pool.namespace() { String::new() } else { format!("the namespace {namespace} of ") };
        console::warn(format!(
            "not audited in {place}pool {:?}, where you may not list them: {}",
            pool.name(),
            forbidden.join(", ")
        ));
    }
    objects.retain(|object| {
        let has_ended = matches!(object["status"]["phase"].text(), "Succeeded" | "Failed")
            || object["status"]["completionTime"].is_string();
        !has_ended && !object.is_deleting()
    });
    Ok(objects)
}

fn record(index: &Index, pool: &Pool, live: &Value) -> Option<Value> {
    let mut outcome = preview::audit(index, pool, live)?;
    outcome.changes.retain(|change| !change.bookkeeping);
    if outcome.denials.is_empty() && outcome.changes.is_empty() {
        return None;
    }
    let (kind, name) = (live["kind"].text(), live.name());
    let denials = outcome.denials.iter().map(|it| json!({"rule": it.rule, "path": it.path, "message": it.to_string()}));
    let changes = outcome.changes.iter().map(|it| json!({"path": it.path, "value": it.value, "message": explain(it)}));
    Some(json!({
        "workload": format!("{}/{name}", kind.to_lowercase()),
        "kind": kind,
        "name": name,
        "pool": pool.name(),
        "namespace": live.namespace(),
        "verdict": if outcome.denials.is_empty() { "changed" } else { "denied" },
        "denials": denials.collect::<Vec<_>>(),
        "changes": changes.collect::<Vec<_>>(),
    }))
}

/// A row for each denial; for a workload with none, for each change.
fn rows(record: &Value) -> Vec<Value> {
    let findings = &record[if record["verdict"] == "denied" { "denials" } else { "changes" }];
    let row = |finding: &Value| {
        let mut row = record.clone();
        row["detail"] = finding["message"].clone();
        row
    };
    findings.items().iter().map(row).collect()
}
