//! Someone who types commands: the administrator, or a user by impersonation.

use std::process::Command;

use serde_json::Value;

use super::Call;

#[derive(Clone, Debug)]
pub struct Actor {
    /// The user name that the API server sees; empty for the administrator.
    pub name: String,
    groups: Vec<String>,
    namespace: Option<String>,
}

impl Actor {
    pub(super) fn admin() -> Self {
        Self::named("")
    }

    pub(super) fn named(name: &str) -> Self {
        Self { name: name.into(), groups: Vec::new(), namespace: None }
    }

    pub fn in_group(mut self, group: &str) -> Self {
        self.groups.push(group.into());
        self
    }

    /// Gives `kubectl`, though not the plugin, a default namespace. A later `-n` wins.
    pub fn in_namespace(mut self, namespace: &str) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    /// `kubectl LINE`. The line is split into words as a shell would, and nothing is expanded.
    pub fn kubectl(&self, line: impl AsRef<str>) -> Call {
        let mut command = Command::new("kubectl");
        command.args(self.flags()).args(self.namespace.iter().map(|namespace| format!("--namespace={namespace}")));
        Call::of(command).words(line.as_ref())
    }

    /// `kubectl nodepool LINE`.
    pub fn nodepool(&self, line: impl AsRef<str>) -> Call {
        // Starting kubectl only for it to start the plugin would cost more than most commands do.
        let mut command = Command::new("kubectl-nodepool");
        command.args(self.flags());
        Call::of(command).words(line.as_ref())
    }

    /// The impersonation flags.
    pub fn flags(&self) -> Vec<String> {
        let user = Some(format!("--as={}", self.name)).filter(|_| !self.name.is_empty());
        user.into_iter().chain(self.groups.iter().map(|group| format!("--as-group={group}"))).collect()
    }

    /// `kubectl create`, printing the stored object as JSON.
    pub fn create(&self, manifest: &Value) -> Call {
        self.kubectl("create --validate=false -o json -f -").stdin(manifest.to_string())
    }

    /// `kubectl apply --server-side`, printing the stored object as JSON.
    pub fn apply(&self, manifest: &Value) -> Call {
        self.kubectl("apply --server-side --force-conflicts -o json -f -").stdin(manifest.to_string())
    }

    /// `kubectl get WHAT` as JSON, or `None` if there is no such object.
    #[track_caller]
    pub fn get(&self, what: impl AsRef<str>) -> Option<Value> {
        let text = self.kubectl(format!("get {} --ignore-not-found -o json", what.as_ref())).ok();
        (!text.is_empty()).then(|| serde_json::from_str(&text).unwrap())
    }

    /// `request ARGUMENTS`, which must succeed. Returns the IDs, one a line.
    #[track_caller]
    pub fn request(&self, arguments: impl AsRef<str>) -> String {
        self.nodepool(format!("request -o name {}", arguments.as_ref())).ok()
    }

    /// The records that `list` prints.
    #[track_caller]
    pub fn nodes(&self) -> Vec<Value> {
        self.nodepool("list -o json").items()
    }

    /// The record of one node, while `list` shows it.
    #[track_caller]
    pub fn node(&self, id: &str) -> Option<Value> {
        self.nodes().into_iter().find(|node| node["id"] == id)
    }

    /// Whether RBAC lets them into the pod of this name, if there is one.
    pub fn may_enter(&self, pod: &str) -> bool {
        self.kubectl(format!("auth can-i create pods/{pod} --subresource=exec")).outcome().succeeded()
    }
}
