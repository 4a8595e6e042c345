//! Nodes that the keeper will not mend by itself: those restored from a backup, and those that lost their Role.

use std::collections::BTreeSet;

use anyhow::Result;
use nodepool::api::Kind;
use nodepool::node::Tenure;
use nodepool::provision::access::{self, Grant};
use nodepool::raw::{Json, keys};
use serde_json::Value;

use super::{
    CheckReport,
    report::some_of,
    survey::{Survey, Surveyed},
};
use crate::cluster::Url;
use crate::commands::admin::manifests::{RBAC, is_deleting, name};
use crate::nodes::Handle;

pub async fn check(survey: &Survey) -> CheckReport {
    let look = async |it: &Surveyed, report: &mut CheckReport| {
        restored(it, report)?;
        shut(it, report).await
    };
    survey.each("every leased or warm node is its pool's own, and has its Role", look).await
}

/// The words that name these nodes, all of one kind, to kubectl.
fn for_kubectl(it: &Surveyed, kind: Kind, ids: &[&str]) -> String {
    let resource = kind.resource();
    let resource = format!("{}.{}", resource.plural, resource.group);
    format!("-n {} {} {}", it.pool.namespace(), resource.trim_end_matches('.'), ids.join(" "))
}

fn ids_of<'a>(handles: impl IntoIterator<Item = &'a Handle>, kind: Kind) -> Vec<&'a str> {
    handles.into_iter().filter(|it| it.node.kind() == kind).map(|it| it.node.id.as_str()).collect()
}

fn restored(it: &Surveyed, report: &mut CheckReport) -> Result<()> {
    for kind in Kind::ALL {
        let ids = ids_of(it.marked()?.iter().filter(|handle| !it.owns(handle)), kind);
        if !ids.is_empty() {
            report.fail(
                format!(
                    "pool {:?} has nodes that it did not lease, as after a restore with the webhook off, so they never \
                     end and hold its quota for ever: {}",
                    it.pool.name(),
                    some_of(&ids)
                ),
                format!(
                    "save what is needed from them, then as an admin `kubectl delete {}`",
                    for_kubectl(it, kind, &ids)
                ),
            );
        }
    }
    Ok(())
}

/// The Roles and bindings that the keeper has said a node has.
fn promised(handle: &Handle) -> Vec<Value> {
    let node = &handle.node;
    let grants = access::grants(node).into_iter().filter(|_| node.is_provisioned() && node.failure.is_none());
    let objects =
        grants.flat_map(|Grant { role, binding }| [Some(role), (node.tenure == Tenure::Leased).then_some(binding)]);
    objects.flatten().collect()
}

async fn shut(it: &Surveyed, report: &mut CheckReport) -> Result<()> {
    let place = |object: &Value| (object["metadata"]["namespace"].text().to_owned(), name(object).to_owned());
    let mut present = BTreeSet::new();
    for kind in ["Role", "RoleBinding"].into_iter().filter(|_| it.marked().is_ok_and(|all| !all.is_empty())) {
        let url = Url::of(RBAC, kind, Some(it.pool.namespace())).labelled(keys::NODE);
        present.extend(it.cluster.list(&url).await?.iter().map(|object| (kind, place(object))));
    }
    let mut broken = Vec::new();
    for handle in it.nodes()? {
        for object in promised(handle).iter().filter(|it| !present.contains(&(it["kind"].text(), place(it)))) {
            // A sandbox's second Role is in a namespace of its own, and any node may have been released meanwhile.
            if it.cluster.get_if_any(&Url::object(object)).await?.is_none()
                && it.cluster.get_if_any(&handle.url()).await?.is_some_and(|now| !is_deleting(&now))
            {
                broken.push(handle);
                break;
            }
        }
    }
    for kind in Kind::ALL {
        let ids = ids_of(broken.iter().copied(), kind);
        if !ids.is_empty() {
            report.fail(
                format!(
                    "pool {:?} has nodes whose Role or RoleBinding is missing, so their holders cannot enter: {}",
                    it.pool.name(),
                    some_of(&ids)
                ),
                format!(
                    "have the keeper make them again: `kubectl annotate {} {}-`",
                    for_kubectl(it, kind, &ids),
                    keys::ACCESS
                ),
            );
        }
    }
    Ok(())
}
