//! A pod or VM as the rules see it.

use std::fmt;

use serde_json::Value;

use crate::api::{Kind, Pool, User};
use crate::kind::pod::CONTAINER_LISTS;
use crate::policy::{
    Policy,
    references::{self, Sort, Visitor},
};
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
    /// Nobody, for a label's own sample.
    pub sender: Option<Sender<'a>>,
    /// The limits of the sandbox that it runs in.
    pub envelope: Option<&'a Amounts>,
}

/// Who creates or changes a workload.
#[derive(Clone, Copy)]
pub struct Sender<'a> {
    pub user: &'a User,
    /// That of the workload's pool.
    pub policy: &'a Policy,
    /// The keeper, or an admin whom only the authorizer knows.
    pub has_every_label: bool,
    pub unsent: Unsent,
}

/// The fields of a new pod that its sender is known to have left out. What is in them now is the cluster's own choice:
/// the account's pull secrets, the default priority class, the tolerations of a namespace or a RuntimeClass.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unsent {
    pub pull_secrets: bool,
    pub priority_class: bool,
    pub tolerations: bool,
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
        Self {
            kind,
            object,
            pool,
            leased: false,
            sandboxed: false,
            instancetype: None,
            kubernetes_minor: 0,
            sender: None,
            envelope: None,
        }
    }

    /// The object's `spec`.
    pub fn spec(&self) -> &'a Value {
        &self.object["spec"]
    }

    /// A VM's `spec.template.spec`.
    pub fn instance(&self) -> &'a Value {
        &self.spec()["template"]["spec"]
    }

    /// The path and the value of the spec that says where it runs.
    pub fn placement(&self) -> (&'static str, &'a Value) {
        if self.kind == Kind::Vm { ("spec.template.spec", self.instance()) } else { ("spec", self.spec()) }
    }

    /// The path and the name of each priority class that it names. CDI fills a VM's disk with a pod of the disk's class.
    pub fn priority_classes(&self) -> impl Iterator<Item = (String, &'a str)> + use<'a> {
        let (path, placement) = self.placement();
        let own = placement["priorityClassName"].some_text().map(|name| (format!("{path}.priorityClassName"), name));
        let disks = self.spec()["dataVolumeTemplates"].items().iter().enumerate().filter_map(|(index, disk)| {
            let name = disk["spec"]["priorityClassName"].some_text()?;
            Some((format!("spec.dataVolumeTemplates[{index}].spec.priorityClassName"), name))
        });
        own.into_iter().chain(disks)
    }

    /// What its sender left out.
    pub fn unsent(&self) -> Unsent {
        self.sender.map(|sender| sender.unsent).unwrap_or_default()
    }

    /// Whether its sender is a runner to which the pool gives this Secret.
    pub(super) fn is_from_runner_of(&self, secret: &str) -> bool {
        self.sender.is_some_and(|sender| self.pool.spec.runners.iter().any(|runner| runner.gives(sender.user, secret)))
    }

    /// Shows `visitor` what the sender has named in the pool's namespace. A node's belongings have a rule of their own.
    pub(super) fn visit_references(&self, visitor: &mut Visitor<'_, 'a>) {
        if self.sandboxed {
            return;
        }
        references::visit(self.spec(), self.pool.namespace(), &mut |sort, name, path| {
            let is_a_nodes = Kind::ALL.iter().any(|kind| name.starts_with(kind.dependent_prefix()));
            if !(is_a_nodes || (sort == Sort::PullSecret && self.unsent().pull_secrets)) {
                visitor(sort, name, path);
            }
        });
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

    /// A container's name, unless it is a debug container, which someone else may have added.
    pub fn lasting_name(&self) -> Option<&'a str> {
        self.place.filter(|(list, _)| *list != "ephemeralContainers").and(self.value["name"].as_str())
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
