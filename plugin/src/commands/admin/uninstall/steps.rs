//! What is left to do, decided from a survey alone.

use anyhow::{Context, Result};
use nodepool::api::Kind;
use nodepool::kind::{sandbox, vm};
use nodepool::node::{Node, Tenure};
use nodepool::provision::{access, pool_namespace};
use nodepool::raw::{Json, Meta, keys};
use serde_json::{Value, json};

use super::survey::{PoolNamespace, Remains, is_switch};
use crate::cluster::{Cluster, Url};

/// In order. Each keeps what the later ones need to find their objects.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// From here on the keeper sets nothing up again.
    Close,
    /// Whatever is safe only under the webhook goes while that is still on.
    Withdraw,
    Stop,
    Nodes,
    Namespaces,
    Pools,
    Install,
    Wait,
}

/// One write or wait, and how it is told to the user.
pub struct Step {
    pub stage: Stage,
    pub text: String,
    url: Url,
    action: Action,
}

enum Action {
    Delete { uid: String },
    Merge(Value),
    None,
}

impl Step {
    fn new(stage: Stage, verb: &str, object: &Value, action: Action) -> Self {
        let place = object["metadata"]["namespace"].some_text().map(|it| format!("{it}/")).unwrap_or_default();
        let text = format!("{verb} {} {place}{}", object["kind"].text(), object.name());
        Self { stage, text, url: Url::object(object), action }
    }

    /// `None` if that is under way.
    fn delete(stage: Stage, verb: &str, object: &Value) -> Option<Self> {
        let uid = object.uid().to_owned();
        (!object.is_deleting()).then(|| Self::new(stage, verb, object, Action::Delete { uid }))
    }

    fn merge(stage: Stage, verb: &str, object: &Value, mut patch: Value) -> Self {
        patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
        Self::new(stage, verb, object, Action::Merge(patch))
    }

    fn unfinalize(stage: Stage, object: &Value) -> Option<Self> {
        let all = object["metadata"]["finalizers"].items();
        let others: Vec<_> = all.iter().filter(|name| *name != keys::FINALIZER).collect();
        let patch = json!({"metadata": {"finalizers": others}});
        (others.len() < all.len()).then(|| Self::merge(stage, "take our finalizer off", object, patch))
    }

    fn wait(object: &Value) -> Option<Self> {
        object.is_deleting().then(|| Self::new(Stage::Wait, "wait for the end of", object, Action::None))
    }

    /// An object that has changed or gone since the survey is left for the next one.
    pub async fn carry_out(&self, cluster: &Cluster) -> Result<()> {
        let outcome = match &self.action {
            Action::Delete { uid } => cluster.delete(&self.url, Some(uid)).await.map(drop),
            Action::Merge(patch) => cluster.merge(&self.url, patch).await.map(drop),
            Action::None => Ok(()),
        };
        match outcome {
            Err(error) if matches!(error.code(), Some(404 | 409)) => Ok(()),
            outcome => outcome.with_context(|| format!("cannot {}", self.text)),
        }
    }
}

/// Sorted by stage.
pub fn of(survey: &Remains) -> Vec<Step> {
    let mut steps = Vec::new();
    for pool in &survey.pools {
        steps.extend(Step::delete(Stage::Close, "delete", pool));
        steps.extend(Step::unfinalize(Stage::Pools, pool));
    }
    for sandbox in &survey.sandboxes {
        steps.extend(Step::delete(Stage::Nodes, "end the leased node", sandbox));
        steps.extend(Step::unfinalize(Stage::Nodes, sandbox));
    }
    for namespace in &survey.namespaces {
        let of_sandbox = sandbox::owner_of(namespace).is_some();
        if of_sandbox {
            steps.extend(Step::delete(Stage::Withdraw, "empty and delete", namespace));
        }
        if of_sandbox || namespace.annotation(keys::CREATED_BY).is_some() {
            steps.extend(Step::wait(namespace));
        }
    }
    for place in &survey.pool_namespaces {
        withdraw(place, &mut steps);
        clear(place, &mut steps);
        steps.extend(give_back(place));
    }
    for object in survey.installed.iter().rev() {
        steps.extend(Step::delete(if is_switch(object) { Stage::Stop } else { Stage::Install }, "delete", object));
        steps.extend(Step::wait(object));
    }
    steps.sort_by_key(|step| step.stage);
    steps
}

fn withdraw(place: &PoolNamespace, steps: &mut Vec<Step>) {
    if let Some(patch) = pool_namespace::restore_pod_security(&place.namespace) {
        steps.push(Step::merge(Stage::Withdraw, "restore the Pod Security level of", &place.namespace, patch));
    }
    if let Some(patch) = pool_namespace::unmark(&place.namespace) {
        steps.push(Step::merge(Stage::Withdraw, "take the pool's settings off", &place.namespace, patch));
    }
    for object in &place.roles_and_bindings {
        let standing = Some(object.name()).filter(|_| object["kind"] == "RoleBinding");
        let stage = match standing {
            Some(name) if name == access::USERS.name || name == access::ADMINS.name => Stage::Withdraw,
            Some(name) if name == access::KEEPER.name || name == access::GATES.name => Stage::Stop,
            // The garbage collector cannot follow an owner whose CRD has gone.
            _ if object["metadata"]["ownerReferences"][0]["apiVersion"] == keys::API_VERSION => Stage::Nodes,
            _ => continue,
        };
        steps.extend(Step::delete(stage, "delete", object));
    }
}

fn is_leased(place: &PoolNamespace, node: &Node) -> bool {
    node.tenure != Tenure::Plain
        && node.pool_uid.is_some()
        && (place.pool_uid == node.pool_uid || (place.pool_uid.is_none() && !has_joined(place)))
}

fn has_joined(place: &PoolNamespace) -> bool {
    place.namespace.label(keys::JOINED).is_some()
}

fn clear(place: &PoolNamespace, steps: &mut Vec<Step>) {
    for (node, object) in place.workloads.iter().filter(|(node, _)| !node.deleting) {
        if is_leased(place, node) {
            steps.extend(Step::delete(Stage::Nodes, "end the leased node", object));
            continue;
        }
        let opening = match (node.kind(), &node.run_strategy) {
            (Kind::Pod, _) if node.gated => {
                let gates = object["spec"]["schedulingGates"].items().iter().filter(|gate| gate["name"] != keys::GATE);
                json!({"spec": {"schedulingGates": gates.collect::<Vec<_>>()}})
            }
            (_, Some(strategy)) => vm::opening(strategy),
            _ => continue,
        };
        steps.push(Step::merge(Stage::Nodes, "open the gate of", object, opening));
    }
}

/// As when its pool is deleted, only a namespace that the pool made, and that holds no workload of a user's own, goes.
fn give_back(place: &PoolNamespace) -> Option<Step> {
    let namespace = &place.namespace;
    let creator = namespace.annotation(keys::CREATED_BY);
    let inhabited = place.workloads.iter().any(|(node, object)| {
        let is_ours = is_leased(place, node) || object.label(keys::NODE).is_some();
        !is_ours && pool_namespace::is_inhabited_by(node)
    });
    if creator.is_some() && creator == place.pool_uid.as_deref() && !inhabited {
        return Step::delete(Stage::Namespaces, "empty and delete", namespace);
    }
    let labels = json!({keys::POOL: null, keys::JOINED: null});
    let mut patch = json!({"metadata": {"labels": labels, "annotations": {keys::CREATED_BY: null}}});
    if creator.is_some() {
        patch["metadata"]["labels"][keys::ADOPT] = "true".into();
    }
    let marked = creator.or(namespace.label(keys::POOL)).is_some() || has_joined(place);
    marked.then(|| Step::merge(Stage::Namespaces, "keep and give back", namespace, patch))
}
