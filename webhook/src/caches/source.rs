//! What is watched, and where each kind goes in the [`Index`].

use std::sync::Arc;

use jiff::Timestamp;
use kube::core::ApiResource;
use nodepool::api::{Kind, Pool, PoolQuota};
use nodepool::kind::vm;
use nodepool::raw::{Meta, keys, object};
use nodepool::state::Index;
use serde_json::Value;
use tracing::warn;

/// One kind of object that is watched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Pools,
    Quotas,
    Namespaces,
    Instancetypes { namespaced: bool },
    Workloads(Kind),
}

/// Every source.
pub fn all() -> impl Iterator<Item = Source> {
    let instancetypes = [false, true].map(|namespaced| Source::Instancetypes { namespaced });
    let settings = [Source::Pools, Source::Quotas, Source::Namespaces].into_iter().chain(instancetypes);
    settings.chain(Kind::ALL.map(Source::Workloads))
}

/// Namespace and name.
pub type Key = (String, String);

/// The key of an object.
pub fn key(object: &Value) -> Key {
    (object.namespace().to_owned(), object.name().to_owned())
}

impl Source {
    /// Where it is served.
    pub fn resource(self) -> ApiResource {
        let instancetypes = |kind| object::resource("instancetype.kubevirt.io/v1beta1", kind);
        match self {
            Self::Pools => object::pools(),
            Self::Quotas => object::pool_quotas(),
            Self::Namespaces => object::resource("v1", "Namespace"),
            Self::Instancetypes { namespaced: true } => instancetypes("VirtualMachineInstancetype"),
            Self::Instancetypes { namespaced: false } => instancetypes("VirtualMachineClusterInstancetype"),
            Self::Workloads(kind) => kind.resource(),
        }
    }

    /// A source is listed after those of a lower rank, which decide what it keeps and what that is charged.
    pub fn rank(self) -> u8 {
        match self {
            Self::Pools | Self::Quotas | Self::Namespaces | Self::Instancetypes { namespaced: false } => 0,
            Self::Instancetypes { namespaced: true } | Self::Workloads(Kind::Sandbox) => 1,
            Self::Workloads(Kind::Pod | Kind::Vm) => 2,
        }
    }

    /// Whether its objects in this namespace are worth reading.
    pub fn matters_in(self, index: &Index, namespace: &str) -> bool {
        match self {
            Self::Workloads(kind) => index.governs(kind, namespace),
            Self::Instancetypes { namespaced: true } => index.catalog().pool_in(namespace).is_some(),
            Self::Pools | Self::Quotas | Self::Namespaces | Self::Instancetypes { namespaced: false } => true,
        }
    }

    /// Whether it comes with an add-on, which may not be installed.
    pub fn is_optional(self) -> bool {
        !["", keys::GROUP].contains(&self.resource().group.as_str())
    }

    /// Stores an object, and returns whether it matters. One that cannot be read leaves its last good version in force.
    pub fn apply(self, index: &mut Index, object: &Value) -> bool {
        let name = object.name();
        let read = match self {
            Self::Workloads(kind) => return index.apply(kind, object, Timestamp::now()),
            Self::Pools => Pool::read(object).map(|pool| index.edit_catalog(|catalog| catalog.put_pool(pool))),
            Self::Quotas => PoolQuota::read(object)
                .map(|quota| index.edit_catalog(|catalog| drop(catalog.quotas.insert(name.into(), Arc::new(quota))))),
            Self::Namespaces => return index.apply_namespace(object),
            Self::Instancetypes { .. } => {
                index.edit_catalog(|catalog| {
                    catalog.instancetypes.get_or_insert_default().insert(key(object), vm::instancetype_size(object));
                });
                Ok(())
            }
        };
        if let Err(problem) = read {
            warn!(source = ?self, name, "cannot be read: {problem}");
        }
        true
    }

    /// Drops an object, and returns whether it mattered.
    pub fn remove(self, index: &mut Index, gone: &Key) -> bool {
        match self {
            Self::Workloads(kind) => index.remove(kind, &gone.0, &gone.1).is_some(),
            Self::Namespaces => index.put_namespace(&gone.1, None),
            Self::Pools | Self::Quotas | Self::Instancetypes { .. } => {
                self.retain(index, |namespace, name| namespace != gone.0 || name != gone.1);
                true
            }
        }
    }

    /// Drops each object unless `keep` wants its namespace and name.
    pub fn retain(self, index: &mut Index, keep: impl Fn(&str, &str) -> bool) {
        match self {
            Self::Pools => index.edit_catalog(|catalog| catalog.retain_pools(|pool| keep("", pool.name()))),
            Self::Quotas => index.edit_catalog(|catalog| catalog.quotas.retain(|name, _| keep("", name))),
            Self::Namespaces => index.edit_namespaces(|namespaces| namespaces.retain(|name, _| keep("", name))),
            Self::Instancetypes { namespaced } => index.edit_catalog(|catalog| {
                let known = catalog.instancetypes.get_or_insert_default();
                known.retain(|(namespace, name), _| namespace.is_empty() == namespaced || keep(namespace, name));
            }),
            Self::Workloads(kind) => index.retain(|node| node.kind() != kind || keep(&node.namespace, &node.id)),
        }
    }
}
