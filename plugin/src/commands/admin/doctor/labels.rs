//! Whether each label gives what it promises: a request is tried by dry run, and its latest launches are looked at.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use nodepool::api::{Label, Pool, Subject, SubjectKind, User};
use nodepool::node::{Node, Tenure};
use nodepool::policy::Offer;
use nodepool::provision::ask::Ask;
use nodepool::raw::Json;
use nodepool::values::{Span, names};
use serde_json::{Value, json};

use super::{
    CheckReport, Finding,
    report::some_of,
    rights,
    survey::{Survey, Surveyed, mend_label},
};
use crate::cluster::{Cluster, Flags, wording};
use crate::commands::admin::manifests::{NAMESPACE, WEBHOOK};
use crate::nodes::may_use;
use crate::record;

/// How far back failed launches count.
const RECENT: Span = Span::minutes(15);
/// A node is late once it has used this part of its launch timeout.
const LATE_AT_ONE_IN: u32 = 5;
pub const GRANT_PRIVILEGE: &str = "exempt the pool's namespace from the admission step that hardens pods; on OpenShift, \
                                   let the label's users and the keeper use the SCC `privileged`";

pub async fn check(survey: &Survey, flags: &Flags) -> CheckReport {
    let look = async |it: &Surveyed, report: &mut CheckReport| {
        for label in it.pool.spec.labels.iter().filter(|_| it.pool.is_ready()) {
            let mut found = CheckReport::default();
            launches(it, label, &mut found)?;
            ungrantable(it, label, &mut found).await?;
            // An admission step that hardens pods may well spare an admin's.
            let user = some_user(&it.pool, label)
                .filter(|_| label.pod.is_some() && Offer::new(&it.pool, label).is_privileged());
            if let Some((subject, user)) = user
                && rights::may_impersonate(&it.cluster).await?
            {
                let flags = Flags { as_user: Some(user.username), as_group: user.groups, ..flags.clone() };
                dry_run(it, &Cluster::connect(&flags)?, &subject.to_string(), label, &mut found).await;
            } else if rights::may_request(&it.cluster, &it.pool, label).await? {
                dry_run(it, &it.cluster, "you", label, &mut found).await;
            }
            report.0.extend(found.0.into_iter().map(|it| Finding { label: Some(label.name.clone()), ..it }));
        }
        Ok(())
    };
    survey.each("a dry run of each label that you may use is admitted, and none has been failing to start", look).await
}

/// How the findings name a label.
pub fn title(pool: &Pool, label: &Label) -> String {
    format!("label {:?} of pool {:?}", label.name, pool.name())
}

/// The first of those whom the label is for, and a user to impersonate for them.
fn some_user<'a>(pool: &'a Pool, label: &'a Label) -> Option<(&'a Subject, User)> {
    let subject = label.users.first().or(pool.spec.users.first())?;
    let username = rights::username(subject).unwrap_or_else(|| "nodepool-doctor".into());
    let mut user = User { username, groups: Vec::new() };
    for named in [subject].into_iter().chain(&pool.spec.users).filter(|it| it.kind == SubjectKind::Group) {
        if !may_use(&user, pool, label) {
            user.groups.push(named.name.clone());
        }
    }
    may_use(&user, pool, label).then_some((subject, user))
}

/// Asks for a node through `cluster`, which acts as `who`.
async fn dry_run(it: &Surveyed, cluster: &Cluster, who: &str, label: &Label, report: &mut CheckReport) {
    let id = names::node_id(&label.name, rand::random());
    let object = Ask { request_id: id.clone(), size: 1, ..Ask::default() }.object(label, it.pool.namespace(), &id);
    let title = title(&it.pool, label);
    match cluster.dry_run(&object).await {
        Ok(admitted) => {
            if let Some(lost) = lost_privilege(&it.pool, label, &admitted) {
                report.fail(format!("{title} is privileged, but for {who} {lost}"), GRANT_PRIVILEGE);
            }
        }
        // The checks `admission` and `kubevirt` tell of a webhook that is down and a kind that is not served.
        Err(error) if error.is_passing() || error.is_not_found() => {}
        Err(error) if error.is_no_room() || wording::is_over_resource_quota(&error.to_string()) => {
            report.warn(format!("{title} has no room for {who}: {error}"), "wait, or raise that limit");
        }
        Err(error) => report.fail(format!("{title} is refused to {who}: {error}"), mend_label(&it.pool)),
    }
}

/// Tells of a namespace label's rules that the keeper cannot give, since it lacks them itself.
async fn ungrantable(it: &Surveyed, label: &Label, report: &mut CheckReport) -> Result<()> {
    let keeper = Subject::user(&format!("system:serviceaccount:{NAMESPACE}:{WEBHOOK}"));
    let mut lacking = Vec::new();
    for rule in label.namespace.iter().flat_map(|namespace| &namespace.rules) {
        let kinds = rule.api_groups.iter().flat_map(|group| rule.resources.iter().map(move |name| (group, name)));
        for ((group, name), verb) in kinds.flat_map(|kind| rule.verbs.iter().map(move |verb| (kind, verb))) {
            let (resource, subresource) = name.split_once('/').unwrap_or((name, ""));
            let right = json!({
                "namespace": it.pool.namespace(), "group": group, "resource": resource, "subresource": subresource, "verb": verb,
            });
            match rights::may(&it.cluster, &keeper, &right).await {
                // An ordinary user still learns the rest.
                Err(error) if error.is_forbidden() => return Ok(()),
                Ok(false) => lacking.push(format!("{verb} {name}.{group}")),
                other => drop(other?),
            }
        }
    }
    if !lacking.is_empty() {
        report.fail(
            format!("{} has rules that the keeper lacks: {}", title(&it.pool, label), some_of(&lacking)),
            format!(
                "put them into a ClusterRole NAME, and `kubectl create clusterrolebinding NAME --clusterrole NAME \
                 --serviceaccount {NAMESPACE}:{WEBHOOK}`"
            ),
        );
    }
    Ok(())
}

/// Which container of the label should be privileged, and is not in `pod`.
pub fn lost_privilege(pool: &Pool, label: &Label, pod: &Value) -> Option<String> {
    let is_privileged = |container: &Value| container["securityContext"]["privileged"] == true;
    let template = Offer::new(pool, label).pod_template;
    ["initContainers", "containers"].into_iter().find_map(|list| {
        let is_wanted = |name: &Value| template[list].items().iter().any(|it| it["name"] == *name && is_privileged(it));
        let lost = pod["spec"][list].items().iter().find(|it| is_wanted(&it["name"]) && !is_privileged(it))?;
        Some(format!("its container {} comes out of admission unprivileged", lost["name"]))
    })
}

/// Tells of launches that failed or are late, unless a node has become ready since.
fn launches(it: &Surveyed, label: &Label, report: &mut CheckReport) -> Result<()> {
    let (pool, history, now) = (&it.pool, it.history()?, Timestamp::now());
    // The check `pools` passes on what the keeper knows.
    if pool.status.labels.iter().any(|status| status.name == label.name && !status.problem.is_empty()) {
        return Ok(());
    }
    let nodes = it.nodes()?.map(|handle| &handle.node).filter(|node| node.label.as_ref() == Some(&label.name));
    let last_ready = nodes.clone().filter_map(|node| node.ready_at).chain(history.last_ready(&label.name)).max();
    let patience = Span(pool.launch_timeout(label.node_type()).0 / LATE_AT_ONE_IN);
    let is_late = |node: &&Node| {
        let is_launching = (node.tenure == Tenure::Warm || node.ticket.is_some()) && node.ready_at.is_none();
        is_launching && node.started.is_some_and(|started| patience.after(started) < now && last_ready < Some(started))
    };
    let since = now.saturating_sub(Duration::from(RECENT))?.max(last_ready.unwrap_or_default());
    let failures = history.failed_launches(&label.name, since);
    let evidence = match (failures.iter().max_by_key(|failure| failure.at), nodes.clone().find(is_late)) {
        (Some(last), _) => format!("its last launch, {} ago, failed: {}", Span::between(last.at, now), last.cause),
        (_, Some(late)) => {
            let why = record::message(late).unwrap_or_else(|| "waiting for the keeper".into());
            format!("{} is not ready after {patience}: {why}", late.id)
        }
        _ => return Ok(()),
    };
    report.warn(
        format!("the nodes of {} do not become ready; {evidence}", title(pool, label)),
        format!(
            "remove that cause, and try it with `kubectl nodepool doctor --launch --pool {} --label {}`",
            pool.name(),
            label.name
        ),
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_that_admission_made_unprivileged_is_named() {
        let label = serde_json::from_value(json!({"name": "dind", "pod": {"image": "a", "privileged": true}})).unwrap();
        let lost = |context: Value| {
            let containers = json!([{"name": "proxy"}, {"name": "dind", "securityContext": context}]);
            lost_privilege(&Pool::default(), &label, &json!({"spec": {"containers": containers}}))
        };
        assert_eq!(lost(json!({"privileged": true})), None);
        assert!(lost(json!({"allowPrivilegeEscalation": false})).unwrap().contains("\"dind\""));
    }
}
