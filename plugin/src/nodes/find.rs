//! From an ID alone to its node.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use nodepool::node::Tenure;
use nodepool::values::names;

use super::{Fleet, Handle, Source, cache, concurrently, no_access, try_concurrently};
use crate::cluster::{Flags, kubeconfig};

/// One node, as a command's argument.
#[derive(clap::Args)]
pub struct Target {
    /// The node
    #[arg(value_name = "ID")]
    pub id: String,
    /// For a cluster: the name of a member, or its number; 0 is the control plane and the default
    #[arg(long)]
    pub member: Option<String>,
}

/// Looks up IDs, each in the cluster that it is known to be in.
pub struct Finder {
    /// By remembered context; `None` is what the flags say.
    fleets: HashMap<Option<String>, Fleet>,
    contexts: HashMap<String, Option<String>>,
}

/// The node of this ID. It is an error if there is none.
pub async fn find(flags: &Flags, id: &str) -> Result<Handle> {
    Finder::open(flags, &[id.to_owned()]).await?.require(id).await
}

pub async fn find_all(flags: &Flags, ids: &[String]) -> Result<Vec<Handle>> {
    let finder = Finder::open(flags, ids).await?;
    try_concurrently(ids.iter().map(|id| finder.require(id))).await
}

impl Finder {
    pub async fn open(flags: &Flags, ids: &[String]) -> Result<Self> {
        let mut finder = Self { fleets: HashMap::new(), contexts: HashMap::new() };
        for id in ids {
            ensure!(is_id(id), "{id:?} is not a node ID; see `kubectl nodepool list`");
            let context = remembered_context(flags, id);
            if !finder.fleets.contains_key(&context) {
                let there = Flags { context: context.clone().or(flags.context.clone()), ..flags.clone() };
                finder.fleets.insert(context.clone(), Fleet::open(&there, None).await?);
            }
            finder.contexts.insert(id.clone(), context);
        }
        Ok(finder)
    }

    async fn require(&self, id: &str) -> Result<Handle> {
        let missing = || format!("there is no node {id:?} in the pools that you may use; see `kubectl nodepool list`");
        self.look_up(id).await?.with_context(missing)
    }

    pub async fn look_up(&self, id: &str) -> Result<Option<Handle>> {
        let Some(fleet) = self.contexts.get(id).and_then(|context| self.fleets.get(context)) else { return Ok(None) };
        let sources = fleet.pools().flat_map(|(cluster, pool)| Source::of_every_kind(cluster, pool));
        let (likely, others): (Vec<_>, Vec<_>) = sources.partition(|source| could_have_named(source, id));
        let mut allowed = fleet.pools().next().is_none();
        for sources in [likely, others] {
            let get =
                async |source: Source| source.cluster.get(&source.url().join(id)).await.map(|it| source.handle(it));
            let (mut found, mut failure) = (Vec::<Handle>::new(), None);
            for answer in concurrently(sources.into_iter().map(get)).await {
                match answer {
                    // Two contexts may lead to one cluster.
                    Ok(handle) if found.iter().any(|seen| seen.node.uid == handle.node.uid) => {}
                    Ok(handle) => found.push(handle),
                    Err(error) if error.is_forbidden() => {}
                    Err(error) if error.is_not_found() => allowed = true,
                    Err(error) => failure = Some(error),
                }
            }
            match failure {
                _ if !found.is_empty() => return the_one(id, found).map(Some),
                Some(error) => return Err(error.into()),
                None => {}
            }
        }
        ensure!(allowed, no_access(fleet.pools().map(|(_, pool)| pool.name())));
        Ok(None)
    }
}

fn the_one(id: &str, mut found: Vec<Handle>) -> Result<Handle> {
    found.retain(|handle| handle.node.tenure != Tenure::Plain);
    if found.len() > 1 {
        let places: Vec<_> =
            found.iter().map(|it| format!("a {} in {}", it.node.kind().name(), it.node.namespace)).collect();
        bail!("{id:?} names {}; choose with --namespace or --context", places.join(" and "));
    }
    found
        .pop()
        .with_context(|| format!("{id:?} is an ordinary workload and not a leased node; use kubectl itself on it"))
}

/// An ID that the plugin or the keeper made begins with its label, which spares asking every pool for every kind.
fn could_have_named(source: &Source, id: &str) -> bool {
    source.pool.spec.labels.iter().any(|it| it.node_type().kind() == source.kind && names::is_id_of(id, &it.name))
}

fn is_id(text: &str) -> bool {
    let edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253 && text.starts_with(edge) && text.chars().all(|c| edge(c) || c == '-' || c == '.')
}

/// Where `--contexts` put the node, unless the flags say where to look.
fn remembered_context(flags: &Flags, id: &str) -> Option<String> {
    let told = flags.context.is_some() || flags.server.is_some() || flags.cluster.is_some();
    let context = cache::context_of(id).filter(|_| !told)?;
    kubeconfig::read(flags).ok()?.contexts.iter().any(|known| known.name == context).then_some(context)
}
