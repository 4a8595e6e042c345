//! What the keeper does around a pod, a VM and a sandbox.
//!
//! A kind is a module here that implements [`Provision`], and a line in [`of`]. No method has a default, so the
//! compiler lists what a new kind has yet to say.

pub mod pod;
pub mod sandbox;
mod vm;

use async_trait::async_trait;
use kube::api::Patch;
use nodepool::api::Kind;
use nodepool::node::Node;
use serde_json::Value;

use super::Executor;
use crate::api::Result;

/// The calls that a kind needs, in the order of a node's life. Each may be cut short, and must be safe to repeat.
#[async_trait]
pub trait Provision: Sync {
    /// The sort of patch in which the keeper's changes to the object are sent.
    fn patch<'a>(&self, changes: &'a Value) -> Patch<&'a Value>;

    /// Makes what a leased or warm node cannot start without, before its gate opens.
    async fn before_opening(&self, executor: &Executor, node: &Node) -> Result;

    /// Makes what belongs to a node that has been let in. `stamp` is the patch that will record that it is done.
    async fn build(&self, executor: &Executor, node: &Node, stamp: &mut Value) -> Result;

    /// Brings what was built up to date with the node's holder, before they are let in.
    async fn hand_over(&self, executor: &Executor, node: &Node) -> Result;

    /// Finishes a leased or warm node that has become ready. `patch` is the one that will say so.
    async fn before_ready(&self, executor: &Executor, node: &Node, patch: &mut Value) -> Result;

    /// Looks after what no watch shows, whenever the plan asks.
    async fn tend(&self, executor: &Executor, node: &Node) -> Result;

    /// Takes down what would outlive a deleted node, and then removes our finalizer.
    async fn dismantle(&self, executor: &Executor, node: &Node) -> Result;

    /// Removes by force what runs for an overdue node, besides its own object. Returns whether that leaves no pod.
    async fn empty(&self, executor: &Executor, node: &Node) -> Result<bool>;

    /// The changes that let a user's own workload run once its pool has gone, if it needs any.
    fn last_opening(&self, node: &Node) -> Option<Value>;
}

/// How a kind is provisioned.
pub fn of(kind: Kind) -> &'static dyn Provision {
    match kind {
        Kind::Pod => &pod::Pods,
        Kind::Vm => &vm::Vms,
        Kind::Sandbox => &sandbox::Sandboxes,
    }
}
