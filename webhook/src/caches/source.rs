//! What is watched, and where each kind goes in the [`Index`].

use std::sync::Arc;

use jiff::Timestamp;
use kube::core::ApiResource;
use nodepool::{
    api::{Pool, PoolQuota},
    index::Index,
    json::Json,
    kinds::{Kind, vm},
    object,
    snapshot::Namespace,
};
use serde_json::Value;
use tracing::warn;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Pools,
    Quotas,
    Namespaces,
    Instancetypes { namespaced: bool },
    Workloads(Kind),
}

/// Workloads come last: which of them matter, and what they are charged, depends on the others.
pub const SOURCES: [Source; 8] = [
    Source::Pools,
    Source::Quotas,
    Source::Namespaces,
    Source::Instancetypes { namespaced: false },
    Source::Instancetypes { namespaced: true },
    Source::Workloads(Kind::Pod),
    Source::Workloads(Kind::Vm),
    Source::Workloads(Kind::Sandbox),
];

/// Namespace and name.
pub type Key = (String, String);

pub fn key(object: &Value) -> Key {
    (object["metadata"]["namespace"].text().to_owned(), object["metadata"]["name"].text().to_owned())
}

impl Source {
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

    pub fn is_optional(self) -> bool {
        matches!(self, Self::Instancetypes { .. } | Self::Workloads(Kind::Vm))
    }

    /// Returns whether the object is of any concern. One that cannot be read leaves its last good version in force.
    pub fn apply(self, index: &mut Index, object: &Value) -> bool {
        let name = object["metadata"]["name"].text();
        let read = match self {
            Self::Workloads(kind) => return index.apply(kind, object, Timestamp::now()),
            Self::Pools => Pool::read(object).map(|pool| index.edit_catalog(|catalog| catalog.put_pool(pool))),
            Self::Quotas => PoolQuota::read(object)
                .map(|quota| index.edit_catalog(|catalog| drop(catalog.quotas.insert(name.into(), Arc::new(quota))))),
            Self::Namespaces => {
                index.edit_namespaces(|namespaces| drop(namespaces.insert(name.into(), Namespace::read(object))));
                Ok(())
            }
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

    pub fn remove(self, index: &mut Index, object: &Value) -> bool {
        let gone = key(object);
        if let Self::Workloads(kind) = self {
            return index.remove(kind, &gone.0, &gone.1).is_some();
        }
        self.retain(index, |namespace, name| namespace != gone.0 || name != gone.1);
        true
    }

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
