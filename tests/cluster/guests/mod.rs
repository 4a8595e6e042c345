//! VM and cluster nodes. The guests are real; KubeVirt and CDI are the lab's stand-ins.
//!
//! No label here is called `vm` or `k8s`: the lab's own pool offers those to everyone, and would serve them.

mod clusters;
mod disks;
mod kubevirt;
mod schema;
mod vms;

use nodepool::{json::Json, keys};
use serde_json::{Value, json};

use crate::harness::{TestPool, eventually};

/// The one container disk that the stand-in boots.
const GUEST: &str = "localhost/guest:lab";

pub fn vm_label(name: &str, mut settings: Value) -> Value {
    settings["image"] = GUEST.into();
    json!({"name": name, "vm": settings})
}

/// A user's own VM, which asks to run.
fn own_vm(name: &str, image: &str) -> Value {
    let domain = json!({"devices": {"disks": [{"name": "root", "disk": {}}]}});
    let instance = json!({"domain": domain, "volumes": [{"name": "root", "containerDisk": {"image": image}}]});
    json!({"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachine", "metadata": {"name": name}, "spec": {"runStrategy": "Always", "template": {"spec": instance}}})
}

/// Waits until nothing that was made for a node is left, in the pool's namespace or beside it.
fn await_nothing_left(pool: &TestPool) {
    let admin = pool.cluster_admin();
    eventually("nothing is left of the nodes", || {
        let kinds = "virtualmachines,virtualmachineinstances,nodesandboxes,pods,services,secrets";
        // A user keeps one empty Role for their next node.
        let roles = admin.kubectl("get roles -o json").items();
        let namespaces =
            admin.kubectl(format!("get namespaces -o name -l nodepool.dev/pool={},nodepool.dev/sandbox", pool.name));
        admin.kubectl(format!("get {kinds} -o name")).ok().is_empty()
            && namespaces.ok().is_empty()
            && roles.iter().all(|role| role["rules"].is_null() && role.label(keys::POOL_ROLE).is_some())
    });
}
