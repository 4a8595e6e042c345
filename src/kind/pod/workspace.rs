//! Somewhere to write, for a pod whose user we chose: no folder of its image belongs to that user.

use serde_json::{Value, json};

use super::{main_container, template::IDLE};
use crate::raw::{Draft, FieldPath, Json};

const WORKSPACE: &str = "/workspace";
const HOME: &str = "/home/nodepool";
/// The name of the init container, and how the volumes' names begin.
const NAME: &str = "nodepool-workspace";
/// A volume hides what the image has at its place, so that is copied in first. What the user cannot read is left out.
const SEED: &str = r#"cp -a /workspace/. /.nodepool/workspace/; cp -a /home/nodepool/. /.nodepool/home/
[ "$HOME" = / ] || cp -a "$HOME"/.[!.]* /.nodepool/home/; true"#;

/// Gives the main container a writable `/workspace` and home, if it idles as the user that `template` chose. Whatever
/// the pod has a volume or a variable for already is left to that. A second call changes nothing.
pub fn add(draft: &mut Draft, template: &Value) {
    let Some(index) = main_container(draft.value()) else { return };
    let at: FieldPath = &["spec", "containers", &index.to_string()];
    let main = draft.get(at).clone();
    if main["args"][0] != IDLE || template["containers"][0]["securityContext"]["runAsUser"].is_null() {
        return;
    }
    let is_mounted = |folder: &str| {
        main["volumeMounts"].items().iter().any(|it| it["mountPath"].text().trim_end_matches('/') == folder)
    };
    let has_home = main["env"].items().iter().any(|it| it["name"] == "HOME");
    let mut mounts = Vec::new();
    for (part, folder, is_wanted) in [("workspace", WORKSPACE, true), ("home", HOME, !has_home)] {
        if is_wanted && !is_mounted(folder) {
            let name = format!("nodepool-{part}");
            draft.join(&["spec", "volumes"], &[json!({"name": name, "emptyDir": {}})], Some("name"));
            draft.join(&[at, &["volumeMounts"]].concat(), &[json!({"name": name, "mountPath": folder})], None);
            mounts.push(json!({"name": name, "mountPath": format!("/.nodepool/{part}")}));
        }
    }
    draft.join(&[at, &["env"]].concat(), &[json!({"name": "HOME", "value": HOME})], Some("name"));
    if !is_mounted(WORKSPACE) {
        let mut seed = json!({"name": NAME, "command": ["/bin/sh", "-c", SEED], "volumeMounts": mounts});
        // With the main container's resources, the pod is charged no more for it.
        for field in
            ["image", "imagePullPolicy", "resources", "securityContext"].into_iter().filter(|it| !main[it].is_blank())
        {
            seed[field] = main[field].clone();
        }
        draft.join(&["spec", "initContainers"], &[seed], Some("name"));
    }
}
