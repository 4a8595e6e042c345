//! Who may read Pools. What an upgrade does to them is tested with the reinstalls of `whole_install::removal`.

use serde_json::json;

use super::{CHECKOUT, objects};
use crate::harness::{Actor, Call, Lab};

pub fn may_view(user: &Actor) -> bool {
    user.kubectl("auth can-i list pools.nodepool.dev").outcome().succeeded()
}

#[test]
fn given_viewers_take_everyones_place_in_every_binding() {
    let lab = Lab::shared();
    let viewers = json!([
        {"kind": "Group", "name": "staff"},
        {"kind": "User", "name": "ann"},
        {"kind": "ServiceAccount", "name": "runner", "namespace": "ci"},
    ]);
    let install = lab.admin().nodepool("install --dry-run --viewers staff,user:ann,system:serviceaccount:ci:runner");
    let helm =
        Call::new("helm template nodepool manifests -f -").stdin(json!({"image": "a", "viewers": viewers}).to_string());
    for yaml in [install.ok(), helm.dir(CHECKOUT).ok()] {
        let all = objects(&yaml);
        assert_eq!(all.iter().filter(|object| object["subjects"] == viewers).count(), 2);
        assert!(!all.iter().any(|object| object["subjects"].to_string().contains("system:authenticated")));
    }
    lab.admin().nodepool("install --dry-run --viewers user:").fails("the name is empty");
}
