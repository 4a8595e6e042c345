//! The pod spec that a label stands for.

use serde_json::{Value, json};

use crate::api::{PodLabel, PodSecurity};
use crate::raw::{Json, to_value};
use crate::values::names;

/// A shell waits for a child before it runs a trap, so the sleep goes in the background.
pub(super) const IDLE: &str = "trap 'exit 0' TERM INT; while :; do sleep 3600 & wait $!; done";
/// Kubernetes' shortest real grace period. A node is thrown away, so nothing in it needs to wind down.
const GRACE_SECONDS: u32 = 1;
const NOBODY: u32 = 65_534;

/// The spec of a pod label, hardened if the pool's `level` asks for that.
pub fn spec(label_name: &str, pod: &PodLabel, level: PodSecurity) -> Value {
    let mut spec = match &pod.spec {
        Some(spec) => Value::Object(spec.clone()),
        None => without_blanks(json!({
            "containers": [container(label_name, pod, level)],
            "imagePullSecrets": to_value(&pod.image_pull_secrets),
            "nodeSelector": pod.node_selector,
            "tolerations": pod.tolerations,
            "schedulerName": pod.scheduler_name,
            "runtimeClassName": pod.runtime_class_name,
            "priorityClassName": pod.priority_class_name,
            "hostUsers": pod.host_users,
            "volumes": pod.volumes,
        })),
    };
    for (key, default) in [("restartPolicy", json!("Never")), ("terminationGracePeriodSeconds", json!(GRACE_SECONDS))] {
        if spec[key].is_null() {
            spec[key] = default;
        }
    }
    spec
}

fn container(label_name: &str, pod: &PodLabel, level: PodSecurity) -> Value {
    let idles = pod.command.is_empty() && pod.args.is_empty() && !pod.entrypoint;
    let mut security = json!({"privileged": pod.privileged});
    if level == PodSecurity::Restricted && pod.privileged != Some(true) {
        json_patch::merge(
            &mut security,
            &json!({
                "allowPrivilegeEscalation": false,
                "capabilities": {"drop": ["ALL"]},
                "seccompProfile": {"type": "RuntimeDefault"},
                "runAsNonRoot": true,
                "runAsUser": NOBODY,
            }),
        );
    }
    without_blanks(json!({
        "name": names::dns_safe(label_name, names::MAX_LABEL),
        "image": pod.image,
        "imagePullPolicy": pod.image_pull_policy.unwrap_or_default(),
        "command": if idles { json!(["/bin/sh", "-c"]) } else { json!(pod.command) },
        "args": if idles { json!([IDLE]) } else { json!(pod.args) },
        "env": pod.env,
        "volumeMounts": pod.volume_mounts,
        "readinessProbe": pod.readiness_probe,
        "securityContext": without_blanks(security),
    }))
}

pub(crate) fn without_blanks(mut map: Value) -> Value {
    if let Some(map) = map.as_object_mut() {
        map.retain(|_, value| !value.is_blank());
    }
    map
}
