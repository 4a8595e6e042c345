//! The clusters that a command works on, and their pools.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, anyhow, bail};
use futures::future::join_all;
use nodepool::api::{Label, Pool, PoolQuota, User};
use nodepool::raw::{Json, keys};
use nodepool::values::names;
use serde_json::Value;
use tokio::time::timeout;

use super::{Handle, Source, concurrently};
use crate::cluster::{Answer, Cluster, Flags, Url, kubeconfig};
use crate::console;
use crate::exit::{DENIED, Exit};

/// How long one silent cluster may hold up a command that has others to work with.
const SPREAD_PATIENCE: Duration = Duration::from_secs(15);

/// One cluster, and the pools that it has.
pub struct ClusterPools {
    pub cluster: Cluster,
    /// In the order in which requests try them.
    pub pools: Vec<Arc<Pool>>,
}

/// Every cluster that a command works on: one, or those of `--contexts`.
pub struct Fleet {
    pub clusters: Vec<ClusterPools>,
    /// Whether `--contexts` is in force.
    pub is_spread: bool,
}

/// The nodes that a list found, or what was kept of them, and where it looked.
pub struct Listing<T = Handle> {
    pub handles: Vec<T>,
    /// Those that the caller may list, each with the version that it was listed at.
    pub sources: Vec<(Source, Option<String>)>,
}

impl<T> Default for Listing<T> {
    fn default() -> Self {
        Self { handles: Vec::new(), sources: Vec::new() }
    }
}

impl Fleet {
    /// Reads the pools; with `only_pool` or `--namespace`, keeps just that one.
    pub async fn open(flags: &Flags, only_pool: Option<&str>) -> Result<Self> {
        let is_spread = flags.is_spread();
        let clusters =
            if is_spread { open_each(flags).await? } else { vec![ClusterPools::open(Cluster::connect(flags)?).await?] };
        let mut fleet = Self { clusters, is_spread };
        if let Some(name) = only_pool {
            fleet.narrow(name, Pool::name, "there is no pool")?;
        }
        if let Some(namespace) = flags.only_namespace() {
            fleet.narrow(namespace, Pool::namespace, "no pool has the namespace")?;
        }
        Ok(fleet)
    }

    fn narrow(&mut self, wanted: &str, of: fn(&Pool) -> &str, complaint: &str) -> Result<()> {
        if !self.pools().any(|(_, pool)| of(pool) == wanted) {
            let listing = format!("see `kubectl get pools.{}`", keys::GROUP);
            let way_out = names::way_out(wanted, self.pools().map(|(_, pool)| of(pool)), &listing);
            bail!("{complaint} {wanted:?}; {way_out}");
        }
        for here in &mut self.clusters {
            here.pools.retain(|pool| of(pool) == wanted);
        }
        Ok(())
    }

    pub fn pools(&self) -> impl Iterator<Item = (&Cluster, &Arc<Pool>)> {
        self.clusters.iter().flat_map(|here| here.pools.iter().map(|pool| (&here.cluster, pool)))
    }

    /// The objects that match, in every pool that the caller may list. It is an error if that is none of them.
    pub async fn list(&self, selector: &str) -> Result<Listing> {
        self.list_from(Source::of_labels, selector).await
    }

    /// As [`Self::list`], in the collections that `sources` gives for each pool.
    pub async fn list_from(&self, sources: fn(&Cluster, &Arc<Pool>) -> Vec<Source>, selector: &str) -> Result<Listing> {
        self.gather(sources, selector, |mut handle| {
            // Nobody can enter a queued node, and there may be thousands.
            if handle.node.gated {
                (handle.object["spec"], handle.object["metadata"]["annotations"]) = (Value::Null, Value::Null);
            }
            Some(handle)
        })
        .await
    }

    /// As [`Self::list_from`], but it holds only what `keep` makes of each node.
    pub async fn gather<T>(
        &self,
        sources: fn(&Cluster, &Arc<Pool>) -> Vec<Source>,
        selector: &str,
        keep: impl Fn(Handle) -> Option<T>,
    ) -> Result<Listing<T>> {
        let sources: Vec<_> = self.pools().flat_map(|(cluster, pool)| sources(cluster, pool)).collect();
        let answers = concurrently(sources.iter().map(|source| source.gather(selector, &keep))).await;
        let mut listing = Listing::default();
        let mut failure = None;
        for (source, answer) in sources.iter().zip(answers) {
            match answer {
                Ok((handles, version)) => {
                    listing.handles.extend(handles);
                    listing.sources.push((source.clone(), version));
                }
                Err(error) if error.is_forbidden() => {}
                Err(error) if self.is_spread && error.is_passing() => failure = Some(error),
                Err(error) => return Err(error.into()),
            }
        }
        match (failure, listing.sources.is_empty() && !sources.is_empty()) {
            (Some(error), true) => return Err(error.into()),
            (Some(error), false) => console::warn(error),
            (None, true) => return Err(no_access(self.pools().map(|(_, pool)| pool.name())).into()),
            (None, false) => {}
        }
        Ok(listing)
    }
}

/// A cluster that does not answer is a warning, as long as another does.
async fn open_each(flags: &Flags) -> Result<Vec<ClusterPools>> {
    let file = kubeconfig::read(flags)?;
    let mut clusters: Vec<Cluster> = Vec::new();
    for context in &flags.contexts {
        if clusters.iter().all(|cluster| cluster.context() != Some(context)) {
            clusters.push(Cluster::in_context(&file, Some(context), flags)?);
        }
    }
    let mut opened = Vec::new();
    let patience = if flags.request_timeout.is_some() { Duration::MAX } else { SPREAD_PATIENCE };
    let open = async |cluster: &Cluster| {
        // A credential plugin's prompt may take as long as it likes.
        cluster.log_in().await?;
        let pools = ClusterPools::open(cluster.clone());
        timeout(patience, pools).await.map_err(|_| anyhow!("no answer in {patience:?}"))?
    };
    let answers = join_all(clusters.iter().map(open)).await;
    for (cluster, answer) in clusters.iter().zip(answers) {
        match answer {
            Ok(here) => opened.push(here),
            Err(error) => {
                console::warn(format!("skipping context {:?}: {error:#}", cluster.context().unwrap_or_default()));
            }
        }
    }
    if opened.is_empty() {
        bail!("none of the contexts {} can be used", flags.contexts.join(", "));
    }
    Ok(opened)
}

impl ClusterPools {
    pub async fn quotas(&self) -> Answer<Vec<PoolQuota>> {
        let objects = self.cluster.list(&Url::of(keys::API_VERSION, "PoolQuota", None)).await?;
        Ok(objects.iter().filter_map(|object| PoolQuota::read(object).ok()).collect())
    }

    pub async fn open(cluster: Cluster) -> Result<Self> {
        let objects = match cluster.list(&Url::of(keys::API_VERSION, "Pool", None)).await {
            Err(error) if error.is_not_found() || error.is_forbidden() => {
                return Err(why_no_pools(&cluster, error.into()).await);
            }
            answer => answer?,
        };
        let mut pools = Vec::new();
        for object in &objects {
            match Pool::read(object) {
                Ok(pool) => pools.push(Arc::new(pool)),
                Err(problem) => console::warn(format!(
                    "skipping pool {}, which this plugin cannot read ({problem}); compare `kubectl nodepool version`",
                    object["metadata"]["name"]
                )),
            }
        }
        pools.sort_by_key(|pool| pool.priority());
        Ok(Self { cluster, pools })
    }
}

/// Without the install's RBAC rules an ordinary user is forbidden, so the answer alone does not tell.
async fn why_no_pools(cluster: &Cluster, refusal: anyhow::Error) -> anyhow::Error {
    match cluster.get(&Url::raw("/apis").join(keys::GROUP)).await {
        Err(error) if error.is_not_found() => {
            anyhow!(
                "nodepool is not installed at {}; an admin can add it with `kubectl nodepool install`",
                cluster.server()
            )
        }
        Ok(group) if group["versions"].items().iter().all(|it| it["groupVersion"] != keys::API_VERSION) => anyhow!(
            "the cluster serves {} and this plugin speaks {}; use the plugin of the same release as the install",
            group["preferredVersion"]["groupVersion"].text(),
            keys::API_VERSION
        ),
        _ if refusal.downcast_ref().is_some_and(crate::cluster::ApiError::is_forbidden) => {
            refusal.context("you may not read pools; an admin can let you with `kubectl nodepool install --viewers`")
        }
        _ => refusal,
    }
}

/// The error for a caller whom RBAC keeps out of these pools.
pub fn no_access<'a>(pools: impl IntoIterator<Item = &'a str>) -> Exit {
    let names: Vec<_> = pools.into_iter().take(10).map(|name| format!("{name:?}")).collect();
    Exit::new(
        DENIED,
        format!("you have no access to pool {}; ask an admin to add you to spec.users", names.join(" or ")),
    )
}

/// Whether the pool names the user for this label. It orders and filters what is shown; only the server decides.
pub fn may_use(user: &User, pool: &Pool, label: &Label) -> bool {
    let is_admin = user.is_among(&pool.spec.admins) || user.is_in_admin_group();
    is_admin || (user.is_among(&pool.spec.users) && (label.users.is_empty() || user.is_among(&label.users)))
}
