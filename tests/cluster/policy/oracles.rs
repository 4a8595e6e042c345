//! Our Pod Security verdict and our charge, against the API server's own.

use std::{
    collections::BTreeSet,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use nodepool::{
    Quantity,
    api::Pool,
    catalog::Catalog,
    index::Index,
    kinds::pod::charge,
    preview::{self, Caller},
};
use serde_json::{Value, json};

use super::{pods, site::Site};
use crate::harness::{Lab, eventually};

const SEEDED: usize = 2000;
/// What Kubernetes calls each of our rules, at `baseline` and at `restricted`.
const CONTROLS: [(&str, &str, &str); 18] = [
    ("privileged", "privileged (", "privileged ("),
    ("host-process", "hostProcess (", "hostProcess ("),
    ("host-namespaces", "host namespaces (", "host namespaces ("),
    ("host-path", "hostPath volumes (", "restricted volume types ("),
    ("host-ports", "hostPort (", "hostPort ("),
    ("host-probes", "probe or lifecycle host (", "probe or lifecycle host ("),
    ("capabilities", "non-default capabilities (", "unrestricted capabilities ("),
    ("apparmor", "forbidden AppArmor profile", "forbidden AppArmor profile"),
    ("selinux", "seLinuxOptions (", "seLinuxOptions ("),
    ("proc-mount", "procMount (", "procMount ("),
    ("seccomp", "seccompProfile (", "seccompProfile ("),
    ("sysctls", "forbidden sysctl", "forbidden sysctl"),
    ("volume-types", "restricted volume types (", "restricted volume types ("),
    ("privilege-escalation", "allowPrivilegeEscalation != false (", "allowPrivilegeEscalation != false ("),
    ("run-as-non-root", "runAsNonRoot != true (", "runAsNonRoot != true ("),
    ("run-as-user", "runAsUser=0 (", "runAsUser=0 ("),
    ("seccomp-required", "seccompProfile (", "seccompProfile ("),
    ("drop-capabilities", "unrestricted capabilities (", "unrestricted capabilities ("),
];

/// Asserts that `theirs`, Kubernetes' complaint, names just the controls that `ours`, our denial, does.
#[track_caller]
fn assert_same_controls(level: &str, ours: &str, theirs: &str, pod: &Value) {
    let named =
        CONTROLS.map(|(rule, baseline, restricted)| (rule, if level == "baseline" { baseline } else { restricted }));
    let by_us: BTreeSet<_> =
        named.iter().filter(|(rule, _)| ours.contains(&format!("[{rule}]"))).map(|(_, name)| name).collect();
    let by_them: BTreeSet<_> = named.iter().map(|(_, name)| name).filter(|name| theirs.contains(**name)).collect();
    assert!(
        by_us == by_them && ours.is_empty() == theirs.is_empty(),
        "at {level}:\nours: {ours}\ntheirs: {theirs}\n{pod}"
    );
}

fn enforcing(lab: &Lab, level: &str) -> Site {
    Site::labelled(lab, &json!({"pod-security.kubernetes.io/enforce": level}), &[])
}

// Our rules are those of 1.34 on older servers too.
#[needs(kubernetes_1_34)]
#[test]
fn the_webhook_and_the_api_server_agree_on_each_single_control() {
    let lab = Lab::shared();
    for level in ["baseline", "restricted"] {
        let (theirs, ours) = (enforcing(&lab, level), Site::new(&lab));
        // Both must judge the same pod.
        let _pool = ours.adopt_beside(&lab, &[], json!({"podSecurity": level}));
        ours.dry_run(&pods::hardened()).ok();
        theirs.dry_run(&pods::hardened()).ok();
        for (rule, in_baseline, pod) in pods::one_control_broken() {
            let (ours, theirs) = (ours.dry_run(&pod), theirs.dry_run(&pod));
            assert_eq!(ours.message().contains(&format!("[{rule}]")), in_baseline || level == "restricted", "{ours:?}");
            assert_same_controls(level, ours.message(), theirs.message(), &pod);
        }
    }
}

#[needs(kubernetes_1_34)]
#[test]
fn seeded_pods_get_the_api_servers_verdict_and_its_charge() {
    let lab = Lab::shared();
    let _class = lab.apply(&json!({
        "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": pods::RUNTIME_CLASS},
        "handler": "runc", "overhead": {"podFixed": pods::overhead()},
    }));
    // With no room, every denial tells the charge; the verdict of `baseline` comes with it as a warning.
    let hard = json!({"requests.cpu": "0", "requests.memory": "0"});
    let quota =
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": {"hard": hard}});
    let full = Site::labelled(&lab, &json!({"pod-security.kubernetes.io/warn": "baseline"}), &[quota]);
    let restricted = enforcing(&lab, "restricted");
    let first = pods::with(pods::hardened(), "/spec/resources/requests/cpu", "1");
    eventually("the quota is in force", || full.dry_run(&first).message().contains("exceeded quota"));

    let pools = ["baseline", "restricted"]
        .map(|level| Pool::read(&json!({"metadata": {"name": level}, "spec": {"podSecurity": level}})).unwrap());
    let index = Index::new(Catalog::new(pools.to_vec(), Vec::new()));
    let (source, compared, denied) =
        (Mutex::new(pods::seeded().take(SEEDED * 11 / 10)), AtomicUsize::new(0), [0, 0].map(AtomicUsize::new));
    let compare = |pod: Value| {
        let charged = full.dry_run(&pod);
        if charged.code == 422 {
            return;
        }
        let warning = charged.warnings.iter().find(|warning| warning.contains("would violate PodSecurity"));
        let theirs = [warning.cloned().unwrap_or_default(), restricted.dry_run(&pod).message().to_owned()];
        for ((pool, theirs), denied) in pools.iter().zip(theirs).zip(&denied) {
            let denials = preview::submit(&index, pool, &Caller::member("eve"), &pod).unwrap().denials;
            let ours: Vec<_> = denials.iter().map(ToString::to_string).collect();
            assert_same_controls(pool.name(), &ours.concat(), &theirs, &pod);
            denied.fetch_add(usize::from(!ours.is_empty()), Relaxed);
        }
        let requested = charged.message().split_once("requested: ").and_then(|(_, rest)| rest.split_once(", used"));
        let requested = requested.unwrap_or_else(|| panic!("{charged:?} {pod}")).0;
        for resource in ["cpu", "memory"] {
            let amount = requested.split(',').find_map(|pair| pair.strip_prefix(&format!("requests.{resource}=")));
            assert_eq!(
                charge(&pod).of(resource),
                amount.map_or(Quantity::ZERO, |amount| amount.parse().unwrap()),
                "{resource} of {pod}"
            );
        }
        compared.fetch_add(1, Relaxed);
    };
    let next = || source.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| std::iter::from_fn(next).for_each(compare));
        }
    });
    let compared = compared.into_inner();
    assert!(compared >= SEEDED, "only {compared} pods were valid");
    for denied in denied.map(AtomicUsize::into_inner) {
        assert!(
            (compared / 10..compared * 9 / 10).contains(&denied),
            "{denied} of {compared} denied is too one-sided a sample"
        );
    }
}
