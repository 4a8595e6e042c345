use std::path::PathBuf;

use anyhow::{Context, Result};
use nodepool::admission::preview;
use nodepool::api::Pool;
use nodepool::raw::{Json, Meta};
use nodepool::state::Index;
use serde_json::{Value, json};

use super::check::explain;
use crate::cluster::{Cluster, Flags, Url};
use crate::console;
use crate::nodes::concurrently;
use crate::output::{Column, Output};
use crate::policy::{self, KINDS};

const COLUMNS: &[Column] = &[
    Column::text("WORKLOAD", "workload"),
    Column::text("POOL", "pool"),
    Column::text("NAMESPACE", "namespace").wide(),
    Column::text("VERDICT", "verdict"),
    Column::text("DETAIL", "detail"),
];

/// List the live workloads that the policy would deny or change, were they submitted again
///
/// Pools are judged as if they enforced. Quota is left aside, and nothing is changed.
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
        let index = preview::enforcing(&policy::load(&self.pools, flags).await?);
        let cluster = Cluster::connect(flags)?;
        let mut records = Vec::new();
        for pool in policy::chosen(index.catalog(), self.pool.as_deref(), flags)? {
            let live = workloads(&cluster, pool).await?;
            records.extend(live.iter().filter_map(|object| record(&index, pool, object)));
        }
        if self.output.is_table() {
            records = records.iter().flat_map(rows).collect();
        }
        self.output.printer(COLUMNS, false).list(&records, "workloads to deny or change")
    }
}

async fn workloads(cluster: &Cluster, pool: &Pool) -> Result<Vec<Value>> {
    let list = async |(version, kind)| cluster.list(&Url::of(version, kind, Some(pool.namespace()))).await;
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
        console::warn(format!(
            "not audited in pool {:?}, where you may not list them: {}",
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
        "namespace": pool.namespace(),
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
