//! Nodes that the keeper will not mend by itself: those restored from a backup, and those that lost their Role.

use std::collections::BTreeSet;

use anyhow::Result;
use nodepool::api::Kind;
use nodepool::node::{Node, Tenure};
use nodepool::provision::{
    access::{self, Grant},
    user_roles::{self, Roles},
};
use nodepool::raw::{Json, Meta, keys};
use serde_json::Value;

use super::{
    CheckReport,
    report::some_of,
    survey::{Survey, Surveyed},
};
use crate::cluster::Url;
use crate::commands::admin::manifests::RBAC;
use crate::nodes::Handle;

pub async fn check(survey: &Survey) -> CheckReport {
    let look = async |it: &Surveyed, report: &mut CheckReport| {
        restored(it, report)?;
        shut(it, report).await
    };
    survey.each("every leased or warm node is its pool's own, and has its Role", look).await
}

/// Reports the nodes of each kind together. `mend` gets the words that name them to kubectl.
fn fail(it: &Surveyed, report: &mut CheckReport, handles: &[&Handle], fault: &str, mend: impl Fn(String) -> String) {
    for kind in Kind::ALL {
        let ids: Vec<_> = handles.iter().filter(|it| it.node.kind() == kind).map(|it| it.node.id.as_str()).collect();
        if !ids.is_empty() {
            let resource = format!("{}.{}", kind.resource().plural, kind.resource().group);
            let words = format!("-n {} {} {}", it.pool.namespace(), resource.trim_end_matches('.'), ids.join(" "));
            report.fail(format!("pool {:?} has nodes {fault}: {}", it.pool.name(), some_of(&ids)), mend(words));
        }
    }
}

fn restored(it: &Surveyed, report: &mut CheckReport) -> Result<()> {
    let strays: Vec<_> = it.marked()?.iter().filter(|handle| !it.owns(handle)).collect();
    let fault = "that it did not lease, as after a restore with the webhook off, so they never end and hold its quota \
                 for ever";
    let mend = |nodes| format!("save what is needed from them, then as an admin `kubectl delete {nodes}`");
    fail(it, report, &strays, fault, mend);
    Ok(())
}

/// The Roles and bindings that a node which the keeper has provisioned needs of its own.
fn promised(node: &Node, roles: &Roles) -> Vec<Value> {
    let is_leased = node.tenure == Tenure::Leased;
    let needs_outer = is_leased && (access::has_company(node) || !roles.is_open(node));
    let mut grants = access::grants(node);
    grants.retain(|grant| needs_outer || grant.role.namespace() != node.namespace);
    grants
        .into_iter()
        .flat_map(|Grant { role, binding }| [Some(role), is_leased.then_some(binding)])
        .flatten()
        .collect()
}

async fn shut(it: &Surveyed, report: &mut CheckReport) -> Result<()> {
    let place = |object: &Value| (object.namespace().to_owned(), object.name().to_owned());
    let (mut present, mut roles) = (BTreeSet::new(), Roles::default());
    for kind in ["Role", "RoleBinding"].into_iter().filter(|_| it.marked().is_ok_and(|all| !all.is_empty())) {
        let labelled = |selector| Url::of(RBAC, kind, Some(it.pool.namespace())).labelled(selector);
        present.extend(it.cluster.list(&labelled(keys::NODE)).await?.iter().map(|object| (kind, place(object))));
        for object in it.cluster.list(&labelled(user_roles::SELECTOR)).await? {
            match kind {
                "Role" => roles.record(&it.pool, serde_json::from_value(object)?),
                _ => roles.record_binding(object.name()),
            }
        }
    }
    let mut broken = Vec::new();
    for handle in it.nodes()?.filter(|it| it.node.is_provisioned() && it.node.failure.is_none()) {
        for object in
            promised(&handle.node, &roles).iter().filter(|it| !present.contains(&(it["kind"].text(), place(it))))
        {
            // A sandbox's second Role is in a namespace of its own, and any node may have been released meanwhile.
            if it.cluster.get_if_any(&Url::object(object)).await?.is_none()
                && it.cluster.get_if_any(&handle.url()).await?.is_some_and(|now| !now.is_deleting())
            {
                broken.push(handle);
                break;
            }
        }
    }
    let mend = |nodes| format!("have the keeper make them again: `kubectl annotate {nodes} {}-`", keys::ACCESS);
    fail(it, report, &broken, "whose Role or RoleBinding is missing, so their holders cannot enter", mend);
    Ok(())
}
