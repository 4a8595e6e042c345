//! Whether CDI would let each VM label clone its disks. It asks the API server the questions that CDI asks.

use anyhow::Result;
use nodepool::api::{Label, Pool, Subject, SubjectKind};
use nodepool::kind::vm::template;
use nodepool::policy::Offer;
use nodepool::raw::Json;
use serde_json::{Value, json};

use super::{
    CheckReport,
    labels::title,
    rights,
    survey::{Survey, Surveyed, edit_command},
};
use crate::cluster::{Cluster, Url};
use crate::commands::admin::manifests::{NAMESPACE, WEBHOOK};

const CDI: &str = "cdi.kubevirt.io";

/// A disk that a label makes.
struct Disk {
    /// The spec of its DataVolume.
    spec: Value,
    /// Whose rights CDI looks at.
    asker: Subject,
}

pub async fn check(survey: &Survey) -> CheckReport {
    let look = async |it: &Surveyed, report: &mut CheckReport| {
        for label in &it.pool.spec.labels {
            let mut seen = Vec::new();
            for disk in disks(&it.pool, label) {
                let Some((fault, mend)) = fault(it, &disk).await?.filter(|found| !seen.contains(found)) else {
                    continue;
                };
                report.fail(format!("{} cannot clone its disk: {fault}", title(&it.pool, label)), &mend);
                report.of_label(&label.name);
                seen.push((fault, mend));
            }
        }
        Ok(())
    };
    survey.each("no label clones a disk that CDI would refuse", look).await
}

fn disks(pool: &Pool, label: &Label) -> Vec<Disk> {
    let account = |namespace: &str, name: &str| Subject::user(&format!("system:serviceaccount:{namespace}:{name}"));
    let mut disks = Vec::new();
    for vm in Offer::new(pool, label).samples {
        // KubeVirt asks for the account that the VM mounts, if it mounts one.
        let volumes = vm["spec"]["template"]["spec"]["volumes"].items();
        let mounted = volumes.iter().find_map(|volume| volume["serviceAccount"]["serviceAccountName"].some_text());
        let asker = match label.cluster {
            // Its namespace is yet to be made, so only a right of every account can reach it.
            Some(_) => Subject::group("system:serviceaccounts"),
            None => account(pool.namespace(), mounted.unwrap_or("default")),
        };
        let templates = vm["spec"]["dataVolumeTemplates"].items();
        disks.extend(templates.iter().map(|it| Disk { spec: it["spec"].clone(), asker: asker.clone() }));
    }
    let kept = label.vm.iter().flat_map(|vm| template::kept_disks(vm, "sample"));
    disks.extend(kept.map(|it| Disk { spec: it["spec"].clone(), asker: account(NAMESPACE, WEBHOOK) }));
    disks
}

/// Why the disk cannot be cloned, and the way out.
async fn fault(it: &Surveyed, disk: &Disk) -> Result<Option<(String, String)>> {
    let (cluster, asker, own) = (&it.cluster, &disk.asker, it.pool.namespace());
    let (mut source, mut namespace, mut go_between) = (disk.spec["source"].clone(), own.to_owned(), Value::Null);
    let reference = &disk.spec["sourceRef"];
    if let Some(name) = reference["name"].some_text() {
        reference["namespace"].some_text().unwrap_or(own).clone_into(&mut namespace);
        let url = Url::of(&format!("{CDI}/v1beta1"), "DataSource", Some(&namespace)).join(name);
        let Some(found) = cluster.get_if_any(&url).await? else {
            let mend = format!("install CDI and create it, or name another with `{}`", edit_command(&it.pool));
            return Ok(Some((format!("there is no DataSource {namespace}/{name}"), mend)));
        };
        // One DataSource may point at another, and its status then says where that leads.
        go_between = found["spec"]["source"]["dataSource"].clone();
        source = found[if go_between.is_null() { "spec" } else { "status" }]["source"].clone();
    }
    let Some((kind, origin)) = ["pvc", "snapshot"].into_iter().find_map(|kind| Some((kind, source.get(kind)?))) else {
        return Ok(None);
    };
    let (namespace, name) = (origin["namespace"].some_text().unwrap_or(&namespace), origin["name"].text());
    // Within the pool's namespace a VM needs no right, and the keeper gives a cluster's members theirs.
    if namespace == own {
        return Ok(None);
    }
    if let Some((namespace, name)) = go_between["namespace"].some_text().zip(go_between["name"].some_text()) {
        let right =
            json!({"namespace": namespace, "verb": "get", "group": CDI, "resource": "datasources", "name": name});
        if !rights::may(cluster, asker, &right).await? {
            let mend = grant(asker, namespace, "get", &format!("datasources.{CDI}"));
            return Ok(Some((format!("{asker} may not read the DataSource {namespace}/{name}"), mend)));
        }
    }
    Ok((!may_clone(cluster, asker, kind, namespace, name).await?).then(|| {
        let fault = format!("CDI does not let {asker} clone the {kind} {namespace}/{name}");
        (fault, grant(asker, namespace, "create", &format!("datavolumes.{CDI}/source")))
    }))
}

async fn may_clone(cluster: &Cluster, asker: &Subject, kind: &str, namespace: &str, name: &str) -> Result<bool> {
    let may_create = async |group: &str, resource: &str, subresource: &str| {
        let right = json!({
            "namespace": namespace, "verb": "create", "group": group, "resource": resource, "subresource": subresource, "name": name,
        });
        rights::may(cluster, asker, &right).await
    };
    // `pvcs` is CDI's own spelling, which only a wildcard matches.
    Ok(may_create(CDI, "datavolumes", "source").await?
        || (may_create("", "pods", "").await? && (kind == "pvc" || may_create("", "pvcs", "").await?)))
}

/// The commands that give `asker` one right.
fn grant(asker: &Subject, namespace: &str, verb: &str, resource: &str) -> String {
    let role = format!("nodepool-clone-{verb}");
    let (who, suffix) = match asker.kind {
        SubjectKind::Group => (format!("--group={}", asker.name), "clusters"),
        _ => (format!("--serviceaccount={}:{}", asker.namespace, asker.name), asker.namespace.as_str()),
    };
    format!(
        "`kubectl -n {namespace} create role {role} --verb={verb} --resource={resource}` and \
         `kubectl -n {namespace} create rolebinding {role}-{suffix} --role={role} {who}`; or keep the source in the \
         pool's namespace"
    )
}
