//! The VirtualMachine spec that a label stands for.

use serde_json::{Value, json};

use crate::api::{Disk, VmLabel};
use crate::kind::pod::{DO_NOT_DISRUPT, template::without_blanks};
use crate::raw::{Draft, Json, to_value};

/// The path of the instance's spec in a VM.
pub const INSTANCE: [&str; 3] = ["spec", "template", "spec"];
/// The names of the two disks that we add ourselves.
pub const ROOT_DISK: &str = "root";
/// The disk that carries the user data.
pub const SEED_DISK: &str = "cloudinit";
/// Where a guest's SSH server listens.
pub const SSH_PORT: u16 = 22;

/// `dependent` begins the names of its disks. `seed` is the Secret with its user data, if it is to get one.
pub fn spec(vm: &VmLabel, dependent: &str, seed: Option<&str>) -> Value {
    let mut draft = Draft::new(json!({"spec": vm.template.clone().unwrap_or_default()}));
    let at = |rest: &[&'static str]| [&INSTANCE, rest].concat();
    for strategy in ["running", "runStrategy"] {
        draft.remove(&["spec", strategy]);
    }
    rename_data_volumes(&mut draft, dependent);

    let root = Disk { name: ROOT_DISK.into(), boot_order: root_boot_order(vm), ..Disk::default() };
    if let Some(source) = &vm.data_source {
        let origin = without_blanks(json!({"kind": "DataSource", "name": source.name, "namespace": source.namespace}));
        let disk = Disk {
            size: source.size,
            storage_class: source.storage_class.clone(),
            access_mode: source.access_mode,
            ..root
        };
        let volume = data_volume(&mut draft, dependent, &disk, json!({"sourceRef": origin}));
        attach(&mut draft, &disk, volume);
    } else if !vm.image.is_empty() {
        attach(&mut draft, &root, container_disk(vm, &vm.image));
    }
    for disk in &vm.disks {
        // Only the keeper can give an import its login, and it serves just the VMs that it seeds.
        let login = seed.and_then(|_| login_name(vm, dependent, disk));
        let volume = match (persistent_source(disk, login.as_deref()), disk) {
            (Some(_), Disk { keep: true, .. }) => json!({"dataVolume": {"name": disk_name(dependent, &disk.name)}}),
            (Some(source), _) => data_volume(&mut draft, dependent, disk, source),
            (None, Disk { volume: Some(claim), .. }) => json!({"persistentVolumeClaim": {"claimName": claim}}),
            (None, Disk { image: Some(image), .. }) => container_disk(vm, image),
            (None, _) => json!({"emptyDisk": {"capacity": disk.size}}),
        };
        attach(&mut draft, disk, volume);
    }
    if let Some(seed) = seed {
        let volumes = draft.get(&at(&["volumes"])).items();
        let kinds = ["cloudInitNoCloud", "cloudInitConfigDrive"];
        let own = volumes
            .iter()
            .enumerate()
            .find_map(|(index, volume)| Some((index, *kinds.iter().find(|kind| !volume[**kind].is_null())?)));
        let source = json!({"secretRef": {"name": seed}});
        if let Some((index, kind)) = own {
            // The template's network data stays.
            let index = index.to_string();
            let path = [&INSTANCE[..], &["volumes", &index, kind]].concat();
            for inline in ["userData", "userDataBase64"] {
                draft.remove(&[&path[..], &[inline]].concat());
            }
            draft.force(&path, &source);
        } else {
            attach(
                &mut draft,
                &Disk { name: SEED_DISK.into(), ..Disk::default() },
                json!({"cloudInitNoCloud": source}),
            );
        }
        let probe = json!({"tcpSocket": {"port": SSH_PORT}, "periodSeconds": 1, "failureThreshold": 30});
        if draft.get(&at(&["readinessProbe"])).is_null() {
            draft.set(&at(&["readinessProbe"]), probe);
        }
        // A launcher's annotations are fixed when it is made, so a warm VM has this too.
        draft.fill(&["spec", "template", "metadata", "annotations", DO_NOT_DISRUPT], &"true".into());
    }
    if draft.get(&at(&["networks"])).is_null() && vm.template.is_none() {
        draft.set(&at(&["networks"]), json!([{"name": "default", "pod": {}}]));
        draft.set(&at(&["domain", "devices", "interfaces"]), json!([{"name": "default", "masquerade": {}}]));
    }
    // A node is thrown away, so its guest gets no time to shut down.
    draft.fill(&INSTANCE, &json!({"terminationGracePeriodSeconds": 0, "domain": {"devices": {}}}));
    draft.force(&INSTANCE, &placement(vm));
    for (field, matcher) in [("instancetype", &vm.instancetype), ("preference", &vm.preference)] {
        draft.force(&["spec", field], &to_value(matcher));
    }
    draft.finish().0["spec"].take()
}

/// The fields of an instance's spec that say where it runs.
pub fn placement(vm: &VmLabel) -> Value {
    without_blanks(json!({
        "nodeSelector": vm.node_selector,
        "tolerations": vm.tolerations,
        "affinity": vm.affinity,
        "priorityClassName": vm.priority_class_name,
    }))
}

/// The DataVolumes that outlive the VM, and so are not among its templates.
pub fn kept_disks(vm: &VmLabel, dependent: &str) -> Vec<Value> {
    let kept = vm.disks.iter().filter(|disk| disk.keep);
    kept.filter_map(|disk| {
        let mut volume =
            data_volume_body(dependent, disk, persistent_source(disk, login_name(vm, dependent, disk).as_deref())?);
        json_patch::merge(&mut volume, &json!({"apiVersion": "cdi.kubevirt.io/v1beta1", "kind": "DataVolume"}));
        Some(volume)
    })
    .collect()
}

/// A node ID has no dot, so no two nodes' disks can come out with one name.
fn disk_name(dependent: &str, disk: &str) -> String {
    format!("{dependent}.{disk}")
}

/// Once one disk has a boot order, KubeVirt boots none that has none. The root disk then takes the first free place.
fn root_boot_order(vm: &VmLabel) -> Option<u32> {
    let taken: Vec<_> = vm.disks.iter().filter_map(|disk| disk.boot_order).collect();
    (1..=u32::MAX).find(|place| !taken.contains(place)).filter(|_| !taken.is_empty())
}

/// The Secret with which a disk's image is imported. See [`super::disks::login`].
fn login_name(vm: &VmLabel, dependent: &str, disk: &Disk) -> Option<String> {
    vm.image_pull_secret.as_ref().map(|_| disk_name(dependent, &disk.name))
}

/// Each VM needs disks of its own, whatever the template called them.
fn rename_data_volumes(draft: &mut Draft, dependent: &str) {
    for (index, template) in draft.get(&["spec", "dataVolumeTemplates"]).items().to_vec().iter().enumerate() {
        let old = &template["metadata"]["name"];
        let new = disk_name(dependent, old.text());
        draft.set(&["spec", "dataVolumeTemplates", &index.to_string(), "metadata", "name"], new.as_str());
        let volumes = draft.get(&INSTANCE)["volumes"].items();
        if let Some(index) = volumes.iter().position(|volume| volume["dataVolume"]["name"] == *old) {
            draft.set(&[&INSTANCE[..], &["volumes", &index.to_string(), "dataVolume", "name"]].concat(), new);
        }
    }
}

/// Where a disk that needs a PersistentVolumeClaim of its own gets its content.
fn persistent_source(disk: &Disk, login: Option<&str>) -> Option<Value> {
    let source = match disk {
        Disk { volume: Some(_), .. } => return None,
        Disk { snapshot: Some(snapshot), .. } => {
            let (namespace, name) = snapshot.split_once('/').unwrap_or(("", snapshot));
            json!({"snapshot": {"namespace": namespace, "name": name}})
        }
        Disk { image: Some(image), size: Some(_), .. } => {
            json!({"registry": without_blanks(json!({"url": format!("docker://{image}"), "secretRef": login}))})
        }
        Disk { image: None, .. } if disk.keep || disk.storage_class.is_some() || disk.access_mode.is_some() => {
            json!({"blank": {}})
        }
        _ => return None,
    };
    Some(json!({"source": source}))
}

fn data_volume_body(dependent: &str, disk: &Disk, mut spec: Value) -> Value {
    let resources = disk.size.map(|size| json!({"requests": {"storage": size}}));
    spec["storage"] = without_blanks(json!({
        "resources": resources,
        "storageClassName": disk.storage_class,
        "accessModes": disk.access_mode.as_slice(),
    }));
    json!({"metadata": {"name": disk_name(dependent, &disk.name)}, "spec": spec})
}

fn data_volume(draft: &mut Draft, dependent: &str, disk: &Disk, source: Value) -> Value {
    draft.join(&["spec", "dataVolumeTemplates"], &[data_volume_body(dependent, disk, source)], None);
    json!({"dataVolume": {"name": disk_name(dependent, &disk.name)}})
}

fn container_disk(vm: &VmLabel, image: &str) -> Value {
    let disk =
        json!({"image": image, "imagePullPolicy": vm.image_pull_policy, "imagePullSecret": vm.image_pull_secret});
    json!({"containerDisk": without_blanks(disk)})
}

fn attach(draft: &mut Draft, disk: &Disk, mut volume: Value) {
    volume["name"] = disk.name.as_str().into();
    let serial = (disk.name != ROOT_DISK && disk.name != SEED_DISK).then_some(&disk.name);
    let device = without_blanks(
        json!({"name": disk.name, "serial": serial, "disk": {"bus": disk.bus}, "bootOrder": disk.boot_order}),
    );
    draft.join(&[&INSTANCE[..], &["volumes"]].concat(), &[volume], Some("name"));
    draft.join(&[&INSTANCE[..], &["domain", "devices", "disks"]].concat(), &[device], Some("name"));
}
