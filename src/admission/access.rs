//! Guards the ways into a node whose reviews do not carry the node itself.

use super::{Context, Decision, HOLDER, Review};
use crate::api::{Kind, User};
use crate::node::Tenure;
use crate::policy::Violation;
use crate::state::Index;

/// Exec, attach, port-forward, proxy and eviction. Holders and admins are let through by the API server and never come
/// here, unless their Role is a moment late.
pub fn enter(index: &Index, context: &Context, review: &Review) -> Decision {
    let snapshot = index.snapshot();
    let pod = snapshot.entry(Kind::Pod, &review.namespace, pod_name(&review.name));
    let node = match (context.sandbox, pod) {
        (Some(sandbox), _) => sandbox,
        (None, Some(pod)) => {
            let vm =
                pod.helper.as_ref().and_then(|helper| snapshot.entry(Kind::Vm, &review.namespace, helper.of.as_ref()?));
            &vm.unwrap_or(pod).node
        }
        (None, None) if context.is_lenient(Kind::Pod, &review.object) => return Decision::default(),
        (None, None) => {
            let message = format!("the pod {:?} is not known yet; if it was just created, try again", review.name);
            return Decision::deny(Violation::new(HOLDER, "", message));
        }
    };
    let user = context.user;
    // The holder's Role has no launcher pod in it: a shell there would be outside the guest.
    let invited = node.kind() != Kind::Vm && user.is_among(&node.entrants());
    if invited || user.is_among(&context.pool.spec.admins) {
        return Decision::default();
    }
    if node.tenure == Tenure::Plain {
        let creator =
            node.user.as_ref().filter(|it| context.pool.keeps_workloads_private() && it.username != user.username);
        return creator.map_or_else(Decision::default, |User { username, .. }| {
            let message = format!(
                "{:?} was created by {username:?}; only its creator and the pool's admins may do this",
                node.id
            );
            Decision::deny(Violation::new(HOLDER, "", message))
        });
    }
    let whose = node.holder().map_or("is warm and not yet anyone's".into(), |holder| format!("is held by {holder:?}"));
    let message = format!(
        "the node {:?} {whose}; only its holder and the pool's admins may do this. Request your own with `kubectl nodepool request`.",
        node.id
    );
    Decision::deny(Violation::new(HOLDER, "", message))
}

/// A proxy's target is `NAME`, `NAME:PORT` or `SCHEME:NAME:PORT`.
fn pod_name(target: &str) -> &str {
    target.rsplit(':').nth(1).unwrap_or(target)
}
