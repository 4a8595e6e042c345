//! Carries out one action of the plan. Whatever differs between kinds is in [`kinds`].

use std::{sync::Arc, time::Duration};

use futures::future::try_join_all;
use jiff::Timestamp;
use nodepool::keeper::{self, Action, Chore, Outcome, Step};
use nodepool::node::{MAX_GRACE, Node, Tenure};
use nodepool::policy::{Catalog, Offer, Policy, labels_of};
use nodepool::provision::{
    access::{self, Grant},
    ask,
};
use nodepool::raw::{Json, Meta, keys};
use serde_json::{Value, json};
use tokio::{sync::Semaphore, time::sleep};

use super::{SoundLabels, UserRoles, kinds, secrets};
use crate::api::{Api, Error, Result, Tolerate};
use crate::replica::Replica;

/// Calls in flight. Gates have their own share, so that slow chores cannot hold them up.
static WRITES: Semaphore = Semaphore::const_new(24);
static CHORES: Semaphore = Semaphore::const_new(24);
static TENDING: Semaphore = Semaphore::const_new(8);
static NAMESPACES: Semaphore = Semaphore::const_new(16);

/// What carrying out one action needs.
pub struct Executor {
    pub api: Api,
    /// The pools as they were when the action was planned.
    pub catalog: Arc<Catalog>,
    pub epoch: String,
    pub replica: Arc<Replica>,
    pub roles: Arc<UserRoles>,
    pub sound: SoundLabels,
}

impl Executor {
    /// Waits for the action's turn, performs it and reports on it.
    pub async fn carry_out(&self, action: &Action) -> Outcome {
        let turn = match action {
            Action::Write(..) => &WRITES,
            Action::Chore(_, Chore::Tend | Chore::Force | Chore::CheckSecrets) => &TENDING,
            Action::Namespace(..) => &NAMESPACES,
            _ => &CHORES,
        };
        let _turn = turn.acquire().await;
        // Boxed, so that the thousands of actions that may wait their turn take little memory.
        let outcome = Box::pin(self.perform(action)).await.unwrap_or_else(|error| match error {
            Error::Unknown(cause) => Outcome::Unknown(cause),
            Error::Hopeless(cause) => Outcome::Hopeless(cause),
            refusal => Outcome::Refused(refusal.to_string()),
        });
        self.report(action, &outcome);
        outcome
    }

    async fn perform(&self, action: &Action) -> Result<Outcome> {
        let action = &self.api.in_full(action).await?;
        match action {
            Action::Write(entry, step) => return self.write(&entry.node, step).await,
            Action::Chore(entry, Chore::Furnish) => self.provision(&entry.node).await?,
            Action::Chore(entry, Chore::Tend) => kinds::of(entry.node.kind()).tend(self, &entry.node).await?,
            Action::Chore(entry, Chore::Dismantle) => kinds::of(entry.node.kind()).dismantle(self, &entry.node).await?,
            Action::Chore(entry, Chore::CheckMounts) => kinds::pod::check_mounts(&self.api, &entry.node).await?,
            Action::Chore(entry, Chore::CheckSecrets) => self.check_secrets(&entry.node).await?,
            Action::Chore(entry, Chore::Force) => self.force(&entry.node).await?,
            Action::Stock { pool, label, id } => self.stock(pool, label, id).await?,
            Action::Pool(name, step) => self.pool_step(name, step).await?,
            Action::Namespace(name, _) => self.align_namespace(name).await?,
            Action::QuotaStatus(name, status) => self.write_quota_status(name, status).await?,
            Action::Sweep(namespace) => kinds::sandbox::sweep(self, namespace).await?,
        }
        Ok(Outcome::Done)
    }

    /// `Conflict` tells the ledger that the node's version has moved on, so only the write itself may return it.
    async fn write(&self, node: &Node, step: &Step) -> Result<Outcome> {
        let (kind, object, is_ours) = (kinds::of(node.kind()), self.api.node(node), node.tenure != Tenure::Plain);
        let written = if let Step::Delete(_) = step {
            let grace = node.has_long_grace.then_some(MAX_GRACE.0);
            object.delete_within(Some(&node.uid), Some(&node.version), grace).await
        } else if matches!(step, Step::Claim(_)) && self.has_old_secrets(node).await.unwrap_or(true) {
            // The version moves on without the claim, and the request gets another node.
            object.merge(&secrets::outdating(node)).await.and(Err(Error::Conflict(String::new())))
        } else {
            let patch = keeper::patch(&self.catalog, node, step, &self.epoch, Timestamp::now());
            let mut patch = patch.ok_or_else(|| Error::NotYet("its pool or its label has gone".into()))?;
            if let (Step::Open, Some(policy)) = (step, self.catalog.pool_in(&node.namespace)) {
                let is_open = self.roles.before_opening(&policy.pool, node).await?;
                if access::is_self_contained(node) && (is_open || node.tenure == Tenure::Warm) {
                    patch["metadata"]["annotations"][keys::ACCESS] = node.wanted_access().into();
                }
            }
            match step {
                Step::Open if is_ours => {
                    if let Some(versions) = self.secret_versions(node).await? {
                        patch["metadata"]["annotations"][keys::SECRETS] = versions.into();
                    }
                    kind.before_opening(self, node).await?;
                }
                Step::MarkReady if is_ours => kind.before_ready(self, node, &mut patch).await?,
                _ => {}
            }
            object.patch(kind.patch(&patch)).await.map(drop)
        };
        match written {
            Err(Error::Conflict(_) | Error::NotFound(_)) => Ok(Outcome::Conflict),
            other => other.map(|()| Outcome::Done),
        }
    }

    /// Makes what belongs to a node, and lets its holder in.
    async fn provision(&self, node: &Node) -> Result {
        // The stamp comes last, so a node that has one has everything but its current binding.
        let (api, kind, first) = (&self.api, kinds::of(node.kind()), node.access.is_none());
        // No version: the kubelet is writing too, and the stamp says for whom it was made.
        let mut stamp = json!({"metadata": {"uid": node.uid, "annotations": {keys::ACCESS: node.wanted_access()}}});
        if first { kind.build(self, node, &mut stamp) } else { kind.hand_over(self, node) }.await?;
        // A node with a namespace of its own has its account from the start. Others get one when their holder asks.
        if let Some(account) = access::account(node).filter(|_| first || node.sandbox.is_none()) {
            api.apply(&account).await?;
        }
        // A chore can wait long for its turn, and by then the name may be another's.
        if !self.is_current(node) {
            return Ok(());
        }
        let label = self.offer(node).ok().map(|(_, offer)| &offer.label);
        let grants = access::grants_under(label, node);
        try_join_all(grants.iter().map(|grant| self.grant(node, grant))).await?;
        api.node(node).merge(&stamp).await.or_absent().map(drop)
    }

    /// Makes what is needed of one of the node's own grants. In the pool's namespace that is mostly nothing.
    async fn grant(&self, node: &Node, Grant { role, binding }: &Grant) -> Result {
        let (is_leased, is_inside) = (node.tenure == Tenure::Leased, role.namespace() != node.namespace);
        let needs_role = match self.catalog.pool_in(&node.namespace) {
            _ if is_inside => node.access.is_none(),
            Some(policy) if is_leased => access::needs_own_role(node) || !self.roles.let_in(&policy.pool, node).await?,
            _ => false,
        };
        if needs_role {
            self.api.apply(role).await?;
        }
        if is_leased && (needs_role || is_inside) {
            self.api.apply(binding).await?;
        }
        Ok(())
    }

    fn is_current(&self, node: &Node) -> bool {
        let index = self.replica.caches.index.read();
        index.snapshot().entry(node.kind(), &node.namespace, &node.id).is_some_and(|now| now.node.uid == node.uid)
    }

    async fn stock(&self, pool: &str, label: &str, id: &str) -> Result {
        let found = self.catalog.pool(pool).and_then(|policy| Some((policy.pool.namespace(), policy.offer(label)?)));
        let Some((namespace, offer)) = found else { return Ok(()) };
        self.api.create(&ask::bare(&offer.label, namespace, id)).await.map(drop)
    }

    /// The patch that gives a node's holder the dynamic labels that were made for nobody, if its label has any.
    pub fn relabelling(&self, node: &Node) -> Option<Value> {
        let (policy, Offer { label, .. }) = self.offer(node).ok()?;
        let current = labels_of(&self.catalog, &policy.pool, label, node);
        let labels: Value = label.dynamic_labels.keys().map(|key| (key, current.get(key).cloned())).collect();
        (!labels.is_blank()).then(|| json!({"metadata": {"labels": labels}}))
    }

    /// The pool and the label of a node.
    pub fn offer(&self, node: &Node) -> Result<(&Policy, &Offer)> {
        let policy = self.catalog.pool_in(&node.namespace);
        let found = policy.and_then(|policy| Some((policy, policy.offer(node.label.as_deref()?)?)));
        found.ok_or_else(|| Error::Hopeless("its label is no longer on offer".into()))
    }
}

/// Repeats a call for a moment while it is forbidden: a binding that we just made may not have reached the authorizer.
pub async fn once_bound<T, F: Future<Output = Result<T>>>(call: impl Fn() -> F) -> Result<T> {
    for millis in [2, 5, 10, 30, 100, 300] {
        match call().await {
            Err(Error::Refused(status)) if status.code == 403 => sleep(Duration::from_millis(millis)).await,
            other => return other,
        }
    }
    call().await
}

/// Adds or removes our finalizer, and leaves any other.
pub async fn set_finalizer(api: &Api, object: &Value, wanted: bool) -> Result {
    let metadata = &object["metadata"];
    let mut finalizers = metadata["finalizers"].items().to_vec();
    if finalizers.iter().any(|name| name == keys::FINALIZER) == wanted {
        return Ok(());
    }
    finalizers.retain(|name| name != keys::FINALIZER);
    finalizers.extend(wanted.then(|| keys::FINALIZER.into()));
    let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "finalizers": finalizers}});
    api.at(object).merge(&patch).await.or_absent().map(drop)
}
