//! A pod or VM as the rules see it.

use std::fmt;

use serde_json::Value;

use crate::api::{Kind, Pool};
use crate::kind::pod::CONTAINER_LISTS;
use crate::raw::Json;
use crate::values::Amounts;

/// A pod or a VM, with what the rules need to know about it.
#[derive(Clone, Copy)]
pub struct Workload<'a> {
    pub kind: Kind,
    pub object: &'a Value,
    pub pool: &'a Pool,
    pub leased: bool,
    /// It runs inside a sandbox, which was charged in its place.
    pub sandboxed: bool,
    /// The size of a VM's instancetype.
    pub instancetype: Option<&'a Amounts>,
    /// See [`crate::policy::Catalog::kubernetes_minor`].
    pub kubernetes_minor: u32,
}

/// The pod or one of its containers. It prints as its field path.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub value: &'a Value,
    place: Option<(&'static str, usize)>,
}

impl<'a> Workload<'a> {
    /// A user's own workload in the pool's namespace.
    pub fn new(kind: Kind, object: &'a Value, pool: &'a Pool) -> Self {
        Self { kind, object, pool, leased: false, sandboxed: false, instancetype: None, kubernetes_minor: 0 }
    }

    /// The object's `spec`.
    pub fn spec(&self) -> &'a Value {
        &self.object["spec"]
    }

    /// A VM's `spec.template.spec`.
    pub fn instance(&self) -> &'a Value {
        &self.spec()["template"]["spec"]
    }

    /// The pod's spec, as a part that has a `securityContext`.
    pub fn pod(&self) -> Part<'a> {
        Part { value: self.spec(), place: None }
    }

    /// Init containers, sidecars and debug containers too.
    pub fn containers(&self) -> impl Iterator<Item = Part<'a>> + use<'a> {
        let spec = self.spec();
        CONTAINER_LISTS.into_iter().flat_map(move |list| {
            spec[list].items().iter().enumerate().map(move |(index, value)| Part { value, place: Some((list, index)) })
        })
    }

    /// Everything that has a `securityContext`.
    pub fn pod_and_containers(&self) -> impl Iterator<Item = Part<'a>> + use<'a> {
        std::iter::once(self.pod()).chain(self.containers())
    }

    /// A container's setting, else the pod's.
    pub fn effective(&self, container: Part<'a>, field: &str) -> &'a Value {
        Some(container.security(field)).filter(|own| !own.is_null()).unwrap_or(self.pod().security(field))
    }

    /// Whether the pod has a user namespace, and the cluster's version of the standard asks less of such a pod.
    pub fn is_relaxed_by_user_namespace(&self) -> bool {
        self.kubernetes_minor >= 35 && self.spec()["hostUsers"] == false
    }

    /// Windows pods cannot set Linux's controls, so the standard does not ask them to.
    pub fn is_windows(&self) -> bool {
        self.spec()["os"]["name"] == "windows"
    }
}

impl<'a> Part<'a> {
    /// A field of its `securityContext`.
    pub fn security(&self, field: &str) -> &'a Value {
        &self.value["securityContext"][field]
    }

    /// Whether it sets `privileged`.
    pub fn is_privileged(&self) -> bool {
        self.security("privileged") == true
    }
}

impl fmt::Display for Part<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place {
            Some((list, index)) => write!(f, "spec.{list}[{index}]"),
            None => f.write_str("spec"),
        }
    }
}
