//! The pools and quotas that `check` and `audit` judge by: from files, or else the cluster's own.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use nodepool::api::{Custom, Pool, PoolQuota, Spec};
use nodepool::documents::Document;
use nodepool::policy::{Catalog, Findings, catalog::guarantees_in_pool, validate_pool, validate_quota};
use nodepool::raw::{Json, keys};
use nodepool::values::{Problem, names};

use crate::cluster::{Cluster, Flags, Url};
use crate::console;
use crate::files;
use crate::nodes::ClusterPools;

/// The workloads that are judged. Not ReplicaSets: the current one repeats its Deployment, and old ones make no pods.
pub const KINDS: [(&str, &str); 7] = [
    ("v1", "Pod"),
    ("kubevirt.io/v1", "VirtualMachine"),
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("batch/v1", "Job"),
    ("batch/v1", "CronJob"),
];

/// The pools and quotas of these files; with none, of the cluster.
pub async fn load(paths: &[PathBuf], flags: &Flags) -> Result<Catalog> {
    if !paths.is_empty() {
        return from_documents(&files::objects(paths)?);
    }
    let here = ClusterPools::open(Cluster::connect(flags)?).await?;
    let mut catalog = Catalog::new(here.pools.iter().map(|pool| Pool::clone(pool)).collect(), here.quotas().await?);
    catalog.set_version(&here.cluster.get(&Url::raw("/version")).await?);
    Ok(catalog)
}

/// Refuses what `kubectl apply` would, with every problem at once. Objects of other API groups are passed over.
fn from_documents(documents: &[Document]) -> Result<Catalog> {
    let (mut pools, mut quotas, mut errors) = (Vec::<Pool>::new(), Vec::<PoolQuota>::new(), Vec::new());
    for document in documents {
        let (version, kind) = (document.value["apiVersion"].text(), document.value["kind"].text());
        let is_our_kind = matches!(kind, "Pool" | "PoolQuota");
        let problems = match kind {
            "" => vec![Problem::new("kind", "is required")],
            _ if is_our_kind && version != keys::API_VERSION => {
                vec![Problem::new("apiVersion", format!("must be {}", keys::API_VERSION))]
            }
            "Pool" => add(document, &mut pools, validate_pool),
            "PoolQuota" => add(document, &mut quotas, validate_quota),
            _ if version.starts_with(keys::PREFIX) && kind != "NodeSandbox" => {
                vec![Problem::new("kind", format!("{kind:?} is neither Pool nor PoolQuota"))]
            }
            _ => Vec::new(),
        };
        errors.extend(problems.iter().map(|problem| document.describe(problem)));
    }
    for (at, pool) in pools.iter().enumerate() {
        let rival = pools[..at].iter().find(|earlier| earlier.namespace() == pool.namespace());
        errors.extend(rival.map(|it| {
            format!("pools {:?} and {:?} have the same namespace; give each its own", it.name(), pool.name())
        }));
    }
    ensure!(errors.is_empty(), errors.join("\n"));
    ensure!(!pools.is_empty(), "--pools holds no Pool; start one with `kubectl nodepool init`");
    let catalog = Catalog::new(pools, quotas);
    let oversold = catalog.pools().flat_map(|policy| guarantees_in_pool(&catalog, &policy.pool, None));
    let oversold: Vec<_> = oversold.map(|problem| problem.to_string()).collect();
    ensure!(oversold.is_empty(), oversold.join("\n"));
    Ok(catalog)
}

fn add<S: Spec>(document: &Document, all: &mut Vec<Custom<S>>, validate: fn(&Custom<S>) -> Findings) -> Vec<Problem> {
    let object = match Custom::<S>::parse(&document.value) {
        Ok(object) => object,
        Err(problems) => return problems,
    };
    let Findings { mut errors, warnings } = validate(&object);
    for warning in &warnings {
        console::warn(document.describe(warning));
    }
    if all.iter().any(|earlier| earlier.name() == object.name()) {
        errors.push(Problem::new("metadata.name", format!("there is another {} of this name; rename one", S::KIND)));
    } else {
        all.push(object);
    }
    errors
}

/// The pools that `--pool` and `--namespace` leave, in the order in which requests try them.
pub fn chosen<'a>(catalog: &'a Catalog, name: Option<&str>, flags: &Flags) -> Result<Vec<&'a Pool>> {
    let mut pools: Vec<_> = catalog.pools().map(|policy| &policy.pool).collect();
    if let Some(name) = name {
        let suggestion = names::suggestion(name, pools.iter().map(|pool| pool.name()));
        pools.retain(|pool| pool.name() == name);
        if pools.is_empty() {
            bail!("there is no pool {name:?}{suggestion}");
        }
    }
    if let Some(namespace) = flags.only_namespace() {
        pools.retain(|pool| catalog.namespaces_of(pool).any(|governed| governed == namespace));
        ensure!(!pools.is_empty(), "no pool has the namespace {namespace:?}; choose one with --pool");
    }
    pools.sort_by_key(|pool| pool.priority());
    Ok(pools)
}
