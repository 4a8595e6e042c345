//! What makes a VM or cluster label invalid. These values end up in cloud-init, where a mistake would show only in a guest.

use std::collections::HashSet;

use serde_json::Value;

use super::Findings;
use crate::api::{ClusterLabel, VmLabel, VmService};
use crate::kind::{
    sandbox::cluster::addresses,
    vm::template::{ROOT_DISK, SEED_DISK},
};
use crate::raw::{Json, to_value};
use crate::values::names;

/// The longest serial number that a virtio disk shows.
const MAX_DISK_NAME: usize = 20;
/// The cloud-config keys to which we add items.
const JOINED_LISTS: [&str; 4] = ["users", "write_files", "runcmd", "ssh_authorized_keys"];

pub fn check_vm(found: &mut Findings, vm: &VmLabel) {
    let roots = [!vm.image.is_empty(), vm.data_source.is_some(), vm.template.is_some()];
    let boots_from_disk = vm.disks.iter().any(|disk| disk.boot_order.is_some());
    let count = roots.iter().filter(|set| **set).count();
    found.require(
        count == 1 || (count == 0 && boots_from_disk),
        "",
        "needs exactly one of image, dataSource and template, or a disk with a bootOrder",
    );
    found.require(
        vm.data_source.as_ref().is_none_or(|source| !source.name.is_empty()),
        "dataSource.name",
        "is required",
    );
    let sized = vm.cpu.is_some() || vm.memory.is_some();
    found.require(
        vm.instancetype.is_none() || !sized,
        "instancetype",
        "sets cpu and memory itself; remove those two, or it",
    );
    found.require(vm.cpu != Some(0), "cpu", "must be at least 1");
    found.require(vm.memory.is_none_or(crate::values::Quantity::is_positive), "memory", "must be more than 0");
    for (field, matcher) in [("instancetype", &vm.instancetype), ("preference", &vm.preference)] {
        found.require(
            matcher.as_ref().is_none_or(|matcher| !matcher.name.is_empty()),
            format!("{field}.name"),
            "is required",
        );
    }
    let login = vm.login();
    let is_login = login.len() <= 32
        && login.starts_with(|c: char| c.is_ascii_lowercase() || c == '_')
        && login.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    found.require(is_login, "user", "must be a Unix user name, such as debian");
    for (index, key) in vm.authorized_keys.iter().enumerate() {
        let is_key = key.trim().lines().count() == 1 && key.split_whitespace().any(|word| word.starts_with("AAAA"));
        found.require(is_key, format!("authorizedKeys[{index}]"), "must be one public key, as in a .pub file");
    }
    let config = to_value(&vm.cloud_init);
    for key in JOINED_LISTS {
        found.require(config[key].is_null() || config[key].is_array(), format!("cloudInit.{key}"), "must be a list");
    }
    found.require(
        config["ssh_keys"].is_null(),
        "cloudInit.ssh_keys",
        "each VM gets a host key of its own; remove this",
    );
    if let Some(service) = &vm.service {
        found.within("service", |found| check_service(found, service));
    }
    if vm.template.is_some() {
        found.within("template", |found| check_template(found, &to_value(&vm.template)));
    }

    let mut seen = HashSet::from([ROOT_DISK, SEED_DISK]);
    for (index, disk) in vm.disks.iter().enumerate() {
        let path = format!("disks[{index}]");
        let is_name = names::is_dns_label(&disk.name) && disk.name.len() <= MAX_DISK_NAME && seen.insert(&disk.name);
        found.require(
            is_name,
            format!("{path}.name"),
            "must be a DNS label of at most 20 characters, unique, and neither root nor cloudinit",
        );
        let sources = [&disk.image, &disk.snapshot, &disk.volume].iter().filter(|source| source.is_some()).count();
        found.require(sources <= 1, &path, "takes at most one of image, snapshot and volume");
        let needs_size = sources == 0 || (disk.keep && disk.image.is_some());
        found.require(
            disk.size.map_or(!needs_size, crate::values::Quantity::is_positive),
            format!("{path}.size"),
            "a blank or kept disk needs a size above 0",
        );
        found.require(disk.boot_order != Some(0), format!("{path}.bootOrder"), "counts from 1");
    }
}

fn check_template(found: &mut Findings, template: &Value) {
    let volumes = template["template"]["spec"]["volumes"].items();
    found.require(!volumes.is_empty(), "template.spec.volumes", "is required: the template is a VirtualMachine's spec");
    for (index, volume) in volumes.iter().enumerate() {
        let has_data =
            |seed: &Value| ["userData", "userDataBase64", "secretRef"].iter().any(|field| !seed[field].is_blank());
        let own = has_data(&volume["cloudInitNoCloud"]) || has_data(&volume["cloudInitConfigDrive"]);
        found.require(
            !own,
            format!("template.spec.volumes[{index}]"),
            "our user data would replace this; move it to cloudInit",
        );
    }
}

fn check_service(found: &mut Findings, service: &VmService) {
    found.require(service.port != Some(0), "port", "must be from 1 to 65535");
    let is_host = |host: &str| host.len() <= 253 && host.split('.').all(names::is_dns_label);
    found.require(
        service.host.as_deref().is_none_or(is_host),
        "host",
        "must be a lower-case host name or an IPv4 address",
    );
}

pub fn check_cluster(found: &mut Findings, cluster: &ClusterLabel) {
    let worker = cluster.worker();
    for (field, vm) in [("controlPlane", &cluster.control_plane), ("workers", &worker)] {
        found.within(field, |found| check_vm(found, vm));
        found.require(
            vm.service.is_none(),
            format!("{field}.service"),
            "a cluster has one Service; set cluster.service",
        );
        let namespaced = vm
            .instancetype
            .as_ref()
            .and_then(|matcher| matcher.kind.as_deref())
            .is_some_and(|kind| !kind.to_lowercase().contains("cluster"));
        let local = namespaced || vm.disks.iter().any(|disk| disk.keep || disk.volume.is_some());
        found.require(!local, field, "members live in the cluster's own namespace, so they can use no existing volume, kept disk or namespaced instancetype");
    }
    found.require(
        worker.login() == cluster.control_plane.login(),
        "workers.user",
        "must be the control plane's: members share one login",
    );
    found.require(cluster.workers.count <= cluster.max_workers(), "workers.count", "is above workers.max");
    found.require(cluster.max_workers() <= 100, "workers.max", "a cluster has at most 100 workers");
    found.within("service", |found| check_service(found, &cluster.service));

    let is_version = |version: &str| {
        let parts: Vec<_> = version.strip_prefix('v').unwrap_or_default().split('.').map(str::parse::<u16>).collect();
        // Older releases do not read kubeadm's v1beta4 configuration.
        matches!(parts[..], [Ok(1), Ok(31..), Ok(_)])
    };
    found.require(
        cluster.version.as_deref().is_none_or(is_version),
        "version",
        "must be a whole version from v1.31.0 on, such as v1.34.3",
    );
    let is_repository =
        |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "./:_-".contains(c));
    found.require(
        cluster.image_repository.as_deref().is_none_or(is_repository),
        "imageRepository",
        "must be a registry and path, such as registry.k8s.io",
    );
    let is_manifest = |cni: &str| match cni.strip_prefix("https://") {
        Some(rest) => !rest.is_empty() && !rest.contains(char::is_whitespace),
        None => crate::documents::read("cni", cni.as_bytes())
            .is_ok_and(|objects| !objects.is_empty() && objects.iter().all(|object| object.value["kind"].is_string())),
    };
    found.require(
        cluster.cni.as_deref().is_none_or(is_manifest),
        "cni",
        "must be an https URL, or Kubernetes objects as YAML",
    );

    let ranges = [("podCidr", cluster.pod_range()), ("serviceCidr", cluster.service_range())].map(|(field, text)| {
        let range = addresses(text);
        found.require(range.is_some(), field, "must be an IPv4 network from /12 to /23, such as 10.201.0.0/16");
        range
    });
    if let [Some(pods), Some(services)] = ranges {
        found.require(
            pods.end() < services.start() || services.end() < pods.start(),
            "serviceCidr",
            "overlaps podCidr",
        );
    }
}
