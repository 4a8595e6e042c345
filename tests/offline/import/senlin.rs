//! Senlin's master and worker profiles.

use nodepool::{
    import::{Flavor, Options, SenlinOptions},
    json::to_value,
};
use serde_json::json;

use super::{assert_finds, imported, imported_with, label};

const MASTER: &str = "type: senlin.kubernetes.master
version: 1.0
properties: {flavor: big, image: xenial, key_name: ops, public_network: outside}
";
const WORKER: &str = "type: senlin.kubernetes.worker
version: '1.0'
properties:
  flavor: small
  master_cluster: masters
  block_device_mapping_v2:
  - {source_type: image, destination_type: volume, uuid: xenial, volume_size: 20, boot_index: 0}
  - {source_type: blank, destination_type: volume, volume_size: 50, disk_bus: scsi, boot_index: -1}
  - {source_type: blank, destination_type: local, volume_size: 512, guest_format: swap, disk_bus: ide}
";

fn mapped() -> Options {
    let senlin = SenlinOptions {
        flavors: [("big", "4:8Gi"), ("small", "u1.medium")].map(|(name, to)| (name.into(), to.parse().unwrap())).into(),
        images: [("xenial".into(), "example.com/kube:1".into())].into(),
        keys: [("ops".into(), "ssh-ed25519 AAAAC3 ops".into())].into(),
        workers: Some(3),
    };
    Options { senlin, ..Options::default() }
}

#[test]
fn a_pair_becomes_one_cluster_label() {
    let import = imported_with(&format!("{MASTER}---\n{WORKER}"), &mapped());
    let image = "example.com/kube:1";
    let disks =
        json!([{"name": "disk2", "size": "50Gi", "bus": "scsi"}, {"name": "disk3", "size": "512Mi", "bus": "sata"}]);
    let expected = json!({
        "controlPlane": {"image": image, "cpu": 4, "memory": "8Gi", "authorizedKeys": ["ssh-ed25519 AAAAC3 ops"]},
        "workers": {"count": 3, "image": image, "instancetype": {"name": "u1.medium"}, "disks": disks},
    });
    assert_eq!((to_value(&label(&import, "k8s").cluster), import.mistakes()), (expected, 0));
    for (line, words) in [(1, "flannel"), (3, "public_network is dropped"), (9, "master_cluster"), (13, "guest_format")]
    {
        assert_finds(&import, &format!("n.yaml:{line}: note"), words);
    }
}

#[test]
fn what_is_not_mapped_names_its_flag() {
    let import = imported(MASTER);
    assert!(import.pools.is_empty());
    assert_finds(&import, "n.yaml:3: mistake", "--image xenial=IMAGE");
    assert_finds(&import, "n.yaml:3: note", "--flavor big=CPUS:MEMORY");
    assert_finds(&import, "n.yaml:3: note", "--key ops=PUBLIC_KEY");
}

#[test]
fn profiles_that_make_no_cluster_say_why() {
    for (text, reason) in [
        (WORKER.to_owned(), "no profile of type senlin.kubernetes.master"),
        (format!("{MASTER}---\n{MASTER}"), "import one pair at a time"),
        (MASTER.replace("senlin.kubernetes.master", "os.nova.server"), "is not one of Senlin's kubernetes profiles"),
        (MASTER.replace("1.0", "2.0"), "version must be 1.0"),
        (format!("{MASTER}---\n{}", WORKER.replace("blank", "volume")), "no volume exists there"),
    ] {
        let import = imported_with(&text, &mapped());
        assert_finds(&import, "n.yaml:", reason);
        assert!(import.pools.is_empty());
    }
}

#[test]
fn a_flavor_with_no_unit_or_no_memory_is_refused() {
    for text in ["2:4096", "2", "0:1Gi", "2,4Gi"] {
        assert!(text.parse::<Flavor>().unwrap_err().contains("such as 2:4Gi"), "{text}");
    }
}
