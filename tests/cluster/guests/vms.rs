//! VM nodes, from request to release.

use std::fs;

use nodepool::{json::Json, keys};
use serde_json::json;

use super::{GUEST, await_nothing_left, own_vm, vm_label};
use crate::harness::{Call, Lab, Link, Neighbour, Relay, eventually, pod_label, unique, wait_for};

#[needs(guests)]
#[test]
fn a_vm_serves_its_holder_alone_and_leaves_nothing() {
    let lab = Lab::shared();
    let motd = "it's \"$HOME\": `id`\n- not: a list\n";
    let settings = json!({"user": "ci", "service": {}, "cloudInit": {"write_files": [{"path": "/etc/greeting", "content": motd}]}});
    let pool = lab.pool(json!({"labels": [vm_label("box", settings)]}));
    let (alice, bob) = (pool.user("alice"), pool.user("bob"));
    let id = alice.request("box");

    assert_eq!(
        alice.nodepool(format!("exec {id} -- cat /proc/1/comm /etc/greeting")).ok(),
        format!("systemd\n{}", motd.trim_end())
    );
    assert_eq!(alice.nodepool(format!("ssh {id} --direct -- 'id -un; sudo id -un'")).ok(), "ci\nroot");
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in"), "there and back").unwrap();
    alice.nodepool(format!("cp in {id}:/tmp/parcel")).dir(&folder).ok();
    alice.nodepool(format!("cp {id}:/tmp/parcel out")).dir(&folder).ok();
    assert_eq!(fs::read_to_string(folder.path().join("out")).unwrap(), "there and back");
    let relay = Relay::new(Link::Good);
    let mut job = relay
        .nodepool(&alice, format!("exec -i {id} -- sh -c 'cat; sleep 1; seq 200000; exit 3'"))
        .stdin("started\n")
        .start();
    job.await_output("started");
    relay.spell(Link::Down, 2.0);
    let outcome = job.finish().fails("reconnected");
    assert_eq!((outcome.code, outcome.stdout.lines().count()), (Some(3), 200_001));
    let forward = &mut alice.nodepool(format!("port-forward {id} :22")).start();
    forward.await_output("127.0.0.1:");
    let output = forward.stdout() + &forward.stderr();
    let port: String = output.split("127.0.0.1:").nth(1).unwrap().chars().take_while(char::is_ascii_digit).collect();
    assert!(Call::new(format!("ssh-keyscan -T 60 -t ed25519 -p {port} 127.0.0.1")).ok().contains("ssh-ed25519"));

    // The launcher carries Nodepool's labels, and is not charged beside its VM.
    let launcher = alice.kubectl(format!("get pods -o json -l {}={id}", keys::NODE_ID)).items().remove(0);
    let launcher = launcher["metadata"]["name"].text();
    eventually("the VM alone is charged", || {
        pool.object()["status"]["used"] == json!({"cpu": "1", "memory": "1Gi", "nodes": "1"})
    });

    bob.kubectl(format!("get secret nodepool-vm-{id}")).fails("cannot get resource \"secrets\"");
    bob.nodepool(format!("ssh {id} -- true")).fails("holder");
    let tunnel = format!(
        "/apis/subresources.kubevirt.io/v1/namespaces/{}/virtualmachineinstances/{id}/portforward/22",
        pool.namespace
    );
    bob.kubectl(format!("get --raw {tunnel}")).fails("cannot get resource \"virtualmachineinstances/portforward\"");
    for (verb, resource, subresource) in
        [("get", "virtualmachines", "portforward"), ("update", "virtualmachineinstances", "reset")]
    {
        let attributes = json!({"group": "subresources.kubevirt.io", "namespace": pool.namespace, "name": id, "verb": verb, "resource": resource, "subresource": subresource});
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "spec": {"resourceAttributes": attributes}});
        let allowed = [&alice, &bob].map(|user| user.create(&review).json()["status"]["allowed"] == true);
        assert_eq!(allowed, [true, false], "virtctl's {subresource}");
    }
    bob.kubectl(format!("delete virtualmachine {id}")).fails("is held by");
    bob.kubectl(format!("delete pod {launcher}")).fails("is part of a node");
    let mut thief = own_vm("thief", GUEST);
    thief["spec"]["template"]["spec"]["volumes"][0] =
        json!({"name": "root", "secret": {"secretName": format!("nodepool-vm-{id}")}});
    bob.create(&thief).fails("belongs to another node");

    alice.nodepool(format!("release {id}")).ok();
    await_nothing_left(&pool);
}

#[needs(guests)]
#[test]
fn a_warm_vm_is_handed_over_with_its_keys() {
    let lab = Lab::shared();
    let mut label = vm_label("box", json!({}));
    label["minReady"] = 1.into();
    label["dynamicLabels"] = json!({"asker": "{request.requestor}"});
    let pool = lab.pool_beside(Neighbour::CROWD, json!({"limits": {"nodes": 1}, "labels": [label]}));
    let alice = pool.user("alice");
    let warm = wait_for("a warm VM", || alice.nodes().into_iter().find(|node| node["state"] == "ready"));
    let id = warm["id"].text();
    alice.kubectl(format!("get secret nodepool-vm-{id}")).fails("cannot get resource \"secrets\"");

    // What a live migration leaves: the guest is not where the keeper saw it.
    let keeper = lab.user("system:serviceaccount:nodepool-system:nodepool-webhook", &[]).in_namespace(&pool.namespace);
    keeper
        .kubectl(format!("annotate --overwrite virtualmachine {id} {}=gone {}=gone:22", keys::HOST, keys::ADDRESS))
        .ok();
    eventually("the keeper finds it again", || {
        alice.node(id).is_some_and(|node| node["address"] == warm["address"] && node["host"] == warm["host"])
    });

    let script = "cat /proc/1/comm /etc/hostname; until test -e /tmp/seen; do sleep 0.2; done";
    let mut job = alice.nodepool("run box -- sh -c").arg(script).start();
    job.await_output(id);
    let launcher = alice.kubectl(format!("get pods -o json -l {}={id}", keys::NODE)).items().remove(0);
    assert_eq!(launcher.label("asker"), Some(alice.name.as_str()));
    assert_eq!(launcher.annotation("karpenter.sh/do-not-disrupt"), Some("true"));
    alice.nodepool(format!("exec {id} -- touch /tmp/seen")).outcome();
    assert_eq!(job.finish().ok(), format!("systemd\n{id}"));
}

#[needs(guests, ansible)]
#[test]
fn ansible_reaches_a_vm() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"labels": [vm_label("box", json!({}))]}));
    let (alice, folder) = (pool.user("alice"), tempfile::tempdir().unwrap());
    let (id, inventory) = (alice.request("box"), folder.path().join("inventory.yaml"));
    fs::write(&inventory, alice.nodepool(format!("inventory {id} --dir")).arg(folder.path()).ok()).unwrap();
    let task = Call::new("ansible all -m raw -a 'cat /proc/1/comm' -i").arg(inventory).env("LC_ALL", "C.UTF-8");
    assert!(task.env("HOME", folder.path()).ok().contains("systemd"));
}

#[needs(guests)]
#[test]
fn vms_share_the_quota_with_pods_and_cannot_be_started_by_hand() {
    let lab = Lab::shared();
    let labels = [pod_label("small"), json!({"name": "box", "vm": {"image": "localhost/missing:1"}})];
    let pool =
        lab.pool(json!({"limits": {"nodes": 1}, "defaults": {"requests": {"memory": "64Mi"}}, "labels": labels}));
    let alice = pool.user("alice");
    let pod = alice.request("small");
    alice.create(&own_vm("mine", "localhost/missing:1")).fails("has no room for 1 node");

    let queued = alice.request("box --no-wait");
    let start = |name: &str| {
        alice.kubectl(format!(
            r#"patch virtualmachine {name} --type=merge -p '{{"spec": {{"runStrategy": "Always"}}}}'"#
        ))
    };
    start(&queued).fails("only the keeper opens the gate");
    alice.nodepool(format!("release {queued}")).ok();

    // A halted VM is free, and starting it puts it at the gate.
    let mut halted = own_vm("mine", "localhost/missing:1");
    halted["spec"]["runStrategy"] = "Halted".into();
    let stored = alice.create(&halted).json();
    assert_eq!(stored["spec"]["template"]["spec"]["domain"]["memory"]["guest"], "64Mi");
    assert_eq!(stored["spec"]["template"].label(keys::POOL_NAME), Some(pool.name.as_str()));
    start("mine").ok();
    let mine = || alice.get("virtualmachine mine").unwrap();
    eventually("it waits", || mine().annotation(keys::WAITING).is_some());
    assert_eq!(mine()["spec"]["runStrategy"], "Halted");
    alice.nodepool(format!("release {pod}")).ok();
    eventually("it starts as it asked", || mine()["spec"]["runStrategy"] == "Always");
    let grow = json!({"spec": {"template": {"spec": {"domain": {"cpu": {"sockets": 4}}}}}}).to_string();
    alice.kubectl("patch virtualmachine mine --type=merge -p").arg(grow).fails("cpu cannot grow from 1 to 4");
    alice.kubectl("delete virtualmachine mine").ok();
}

#[needs(guests)]
#[test]
fn privilege_needs_a_label_and_an_instance_needs_a_vm() {
    let lab = Lab::shared();
    let pool =
        lab.pool(json!({"labels": [vm_label("plain", json!({})), vm_label("trusted", json!({"privileged": true}))]}));
    let alice = pool.user("alice");
    let mut vm = own_vm("mine", GUEST);
    vm["spec"]["template"]["spec"]["volumes"][0] =
        json!({"name": "root", "hostDisk": {"path": "/disk.img", "type": "Disk"}});
    let mut submit = |label: &str| {
        vm["metadata"]["labels"] = json!({keys::LABEL: label});
        alice.create(&vm).arg("--dry-run=server")
    };
    submit("plain").fails("host disks are for privileged VMs");
    assert_eq!(submit("trusted").json()["spec"]["runStrategy"], "Halted");

    let spec = &own_vm("mine", GUEST)["spec"]["template"]["spec"];
    let instance = json!({"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachineInstance", "metadata": {"name": "loose"}, "spec": spec});
    pool.cluster_admin().create(&instance).fails("must come from an admitted VirtualMachine");
}

#[needs(guests)]
#[test]
fn an_instancetype_is_charged_and_gets_no_resources() {
    let lab = Lab::shared();
    let name = unique("size");
    let label = json!({"name": "box", "vm": {"image": "localhost/missing:1", "instancetype": {"name": name}}});
    let pool = lab.pool(json!({"limits": {"cpu": 3}, "defaults": {"limits": {"memory": "1Gi"}}, "labels": [label]}));
    let alice = pool.user("alice");
    let problem = || pool.object()["status"]["labels"][0]["problem"].text().to_owned();
    eventually("the pool says what is missing", || problem().contains("does not exist"));
    let _size = lab.apply(&json!({
        "apiVersion": "instancetype.kubevirt.io/v1beta1",
        "kind": "VirtualMachineClusterInstancetype",
        "metadata": {"name": name},
        "spec": {"cpu": {"guest": 2}, "memory": {"guest": "3Gi"}},
    }));
    eventually("the label can start", || problem().is_empty());

    alice.nodepool("request box box").fails("can never fit 4 cpu");
    let id = alice.request("box --no-wait");
    assert_eq!(alice.node(&id).unwrap()["resources"], json!({"cpu": "2", "memory": "3Gi", "nodes": "1"}));
    let domain = &alice.get(format!("virtualmachine {id}")).unwrap()["spec"]["template"]["spec"]["domain"];
    assert!(["cpu", "memory", "resources"].iter().all(|field| domain[field].is_blank()), "{domain}");
}

#[needs(guests)]
#[test]
fn a_failed_launch_ends_at_once_with_its_cause() {
    let lab = Lab::shared();
    let labels = [
        json!({"name": "no-image", "vm": {"image": "localhost/missing:1"}}),
        vm_label("no-disk", json!({"disks": [{"name": "data", "volume": "gone"}]})),
    ];
    let pool = lab.pool(json!({"launchRetries": 1, "labels": labels}));
    let alice = pool.user("alice");
    alice.nodepool("request no-image").fails("ErrImagePull");
    alice.nodepool("request no-disk").fails("ErrorPvcNotFound");
    await_nothing_left(&pool);
}
