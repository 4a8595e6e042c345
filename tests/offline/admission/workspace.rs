//! A pod whose user we chose has somewhere to write.

use nodepool::json::Json;
use serde_json::{Value, json};

use super::desk::{Desk, IMAGE, bare};

fn stored(level: &str, settings: &Value) -> Value {
    let mut label = json!({"name": "small", "resources": {"requests": {"cpu": "2"}}, "pod": {"image": IMAGE}});
    json_patch::merge(&mut label["pod"], settings);
    let mut desk = Desk::new(json!({"podSecurity": level, "labels": [label]}));
    desk.create("alice", bare("node", "small")).allowed()
}

fn folders(pod: &Value) -> Vec<&str> {
    pod["spec"]["containers"][0]["volumeMounts"].items().iter().map(|mount| mount["mountPath"].text()).collect()
}

#[test]
fn an_idle_restricted_pod_gets_a_workspace_and_a_home_at_no_charge() {
    let pod = stored("restricted", &json!({}));
    assert_eq!(folders(&pod), ["/workspace", "/home/nodepool"]);
    assert_eq!(pod["spec"]["containers"][0]["env"], json!([{"name": "HOME", "value": "/home/nodepool"}]));
    assert_eq!(pod["spec"]["initContainers"][0]["image"], IMAGE);
    assert_eq!(nodepool::kind::pod::charge(&pod).to_string(), "cpu=2");
}

#[test]
fn what_a_label_has_of_its_own_is_left_alone() {
    let own = json!({
        "volumes": [{"name": "own", "emptyDir": {}}],
        "volumeMounts": [{"name": "own", "mountPath": "/workspace/"}],
        "env": [{"name": "HOME", "value": "/workspace"}],
    });
    for (level, settings, expected) in [
        ("restricted", own, &["/workspace/"][..]),
        ("restricted", json!({"entrypoint": true}), &[]),
        ("restricted", json!({"privileged": true}), &[]),
        ("baseline", json!({}), &[]),
    ] {
        let pod = stored(level, &settings);
        assert_eq!((&folders(&pod)[..], &pod["spec"]["initContainers"]), (expected, &Value::Null), "{settings}");
    }
}
