//! A pair of Senlin's kubernetes profiles, master and worker, as one pool with one cluster label.

use super::{Flavor, Options, SenlinOptions, entry::Entry, report::Report, vet};
use crate::api::{Bus, ClusterLabel, Disk, Label, Matcher, Pool, PoolSpec, VmLabel, WhenFull, Workers};
use crate::raw::Json;
use crate::values::{Quantity, names::suggestion};

const MASTER: &str = "senlin.kubernetes.master";
const WORKER: &str = "senlin.kubernetes.worker";
const KEYS: &[&str] = &["flavor", "image", "key_name", "context", "block_device_mapping_v2"];
const DEVICE_KEYS: &[&str] = &["source_type", "destination_type", "volume_size", "uuid", "disk_bus", "boot_index"];
const DROPPED_DEVICE_KEYS: &[&str] = &["device_name", "guest_format", "device_type", "delete_on_termination"];
/// As many as Senlin's own instructions start with.
const WORKERS: u32 = 2;
/// For a flavor that is not mapped: enough for kubeadm's checks, with room for a workload.
const CPUS: u32 = 2;
const MEMORY: &str = "4Gi";

pub fn is_profile(root: &Entry) -> bool {
    root.value["type"].text().starts_with("senlin.") || root.get("type").and(root.get("properties")).is_some()
}

pub fn convert(profiles: &[Entry], options: &Options, report: &Report) -> Option<Pool> {
    let first = profiles.first()?;
    report.attempt("the cluster", || {
        let (master, worker) = pair(profiles);
        let master = master.or_else(|| first.refuse(format!("no profile of type {MASTER} is among the files")))?;
        let spec = PoolSpec {
            namespace: Some("nodepool-senlin".into()),
            users: options.users.clone(),
            when_full: WhenFull::Queue,
            ..PoolSpec::default()
        };
        let mut pool = Pool::new("senlin", spec);
        let cluster = cluster(master, worker, &options.senlin);
        let label = vet::label(Label { name: "k8s".into(), cluster, ..Label::default() }, &pool, master)?;
        pool.spec.labels.push(label);
        vet::bounds(&pool, master).map(|()| pool)
    })
}

fn pair<'a>(profiles: &'a [Entry]) -> (Option<&'a Entry<'a>>, Option<&'a Entry<'a>>) {
    let (mut master, mut worker) = (None, None);
    for profile in profiles {
        let kind = profile.value["type"].text();
        let slot = match kind {
            MASTER => &mut master,
            WORKER => &mut worker,
            _ => {
                let near = suggestion(kind, [MASTER, WORKER]);
                profile.refuse::<()>(format!("type {kind:?} is not one of Senlin's kubernetes profiles{near}"));
                continue;
            }
        };
        if slot.replace(profile).is_some() {
            profile.refuse::<()>(format!("this is a second {kind}; import one pair at a time"));
        }
    }
    (master, worker)
}

fn cluster(master: &Entry, worker: Option<&Entry>, options: &SenlinOptions) -> Option<ClusterLabel> {
    master.note(
        "Senlin's script is dropped, with its flannel, dashboard, heapster and cron job: \
         the image must bring kubeadm and a container runtime, and a network plugin unless cluster.cni names one",
    );
    let floating = "the API is reached through the host cluster; for an outside address, set cluster.service.type";
    let control_plane = member(master, ("public_network", floating), options);
    let workers = if let Some(worker) = worker {
        if options.workers.is_none() {
            worker.note(format!("a profile holds no size, so the cluster has {WORKERS} workers; see --workers"));
        }
        let vm = member(worker, ("master_cluster", "workers join the control plane of their own node"), options)?;
        Workers { count: options.workers.unwrap_or(WORKERS), vm, max: None }
    } else {
        master.note("there is no worker profile, so any workers are made like the control plane");
        Workers { count: options.workers.unwrap_or(0), ..Workers::default() }
    };
    Some(ClusterLabel { control_plane: control_plane?, workers, ..ClusterLabel::default() })
}

/// `own` is the key that only this type of profile has, and why it is dropped.
fn member(profile: &Entry, own: (&str, &str), options: &SenlinOptions) -> Option<VmLabel> {
    profile.check_keys(&[&["type", "version"]], &["properties"]);
    let version = profile.require("version")?;
    if version.value.as_f64().or(version.value.text().parse().ok()) != Some(1.0) {
        return version.refuse("version must be 1.0, the only one that Senlin had");
    }
    let properties = profile.require("properties")?;
    properties.check_keys(&[KEYS, &[own.0]], &[]);
    properties.get(own.0).inspect(|entry| entry.dropped(own.1));
    properties.get("context").inspect(|entry| entry.dropped("there is no OpenStack to sign in to"));

    let mut vm = properties.require("flavor").and_then(|entry| sized(&entry, options)).unwrap_or_default();
    vm.authorized_keys.extend(properties.get("key_name").and_then(|entry| public_key(&entry, options)));
    let mut boot = properties.get("image");
    for (index, device) in properties.list("block_device_mapping_v2").iter().enumerate() {
        device.check_keys(&[DEVICE_KEYS, DROPPED_DEVICE_KEYS], &[]);
        if device.value["boot_index"] == 0 && device.value["source_type"] == "image" {
            device.note("the boot disk is now a container disk, as large as its image");
            boot = device.require("uuid");
        } else {
            vm.disks.extend(disk(index, device, options));
        }
    }
    let boot = boot.or_else(|| properties.refuse("image is missing; a member boots from an image"))?;
    Some(VmLabel { image: container_disk(&boot, options)?, ..vm })
}

fn sized(flavor: &Entry, options: &SenlinOptions) -> Option<VmLabel> {
    let (name, vm) = (flavor.text()?, VmLabel::default());
    Some(match options.flavors.get(name) {
        Some(Flavor::Size { cpu, memory }) => VmLabel { cpu: Some(*cpu), memory: Some(*memory), ..vm },
        Some(Flavor::Instancetype(name)) => {
            VmLabel { instancetype: Some(Matcher { name: name.clone(), kind: None }), ..vm }
        }
        None => {
            flavor.note(format!("this flavor is taken as {CPUS} cpu and {MEMORY}; see --flavor {name}=CPUS:MEMORY"));
            VmLabel { cpu: Some(CPUS), memory: MEMORY.parse().ok(), ..vm }
        }
    })
}

fn container_disk(image: &Entry, options: &SenlinOptions) -> Option<String> {
    let name = image.text()?;
    let unmapped = || image.refuse(format!("name a container disk for this Glance image with --image {name}=IMAGE"));
    options.images.get(name).cloned().or_else(unmapped)
}

fn public_key(keypair: &Entry, options: &SenlinOptions) -> Option<String> {
    let name = keypair.text()?;
    if !options.keys.contains_key(name) {
        keypair.dropped(&format!("`ssh` uses a key made for each node; to add yours, pass --key {name}=PUBLIC_KEY"));
    }
    options.keys.get(name).cloned()
}

fn disk(index: usize, device: &Entry, options: &SenlinOptions) -> Option<Disk> {
    for entry in DROPPED_DEVICE_KEYS.iter().filter_map(|key| device.get(key)) {
        entry.dropped("a disk is plain and unformatted, is found by its serial number, and goes with the cluster");
    }
    let unit = if device.value["guest_format"] == "swap" { "Mi" } else { "Gi" };
    let size: Option<Quantity> = format!("{}{unit}", device.require("volume_size")?.count()?).parse().ok();
    let mut disk = Disk { name: format!("disk{}", index + 1), size, ..Disk::default() };
    let source = device.require("source_type")?;
    match source.text()? {
        "blank" => {}
        "image" => disk.image = container_disk(&device.require("uuid")?, options),
        "snapshot" => {
            disk.snapshot = device.require("uuid")?.text().map(str::to_owned);
            source.note("the snapshot must be a VolumeSnapshot of that name; write it as NAMESPACE/NAME");
        }
        "volume" => return source.refuse("a cluster has a new namespace, so no volume exists there; use a snapshot"),
        _ => return source.refuse("source_type must be image, snapshot, volume or blank"),
    }
    if let Some(bus) = device.get("disk_bus") {
        disk.bus = serde_json::from_value(bus.value.clone()).unwrap_or_else(|_| {
            bus.note("KubeVirt has no such disk_bus, so the disk is on sata");
            Bus::Sata
        });
    }
    let position = device.get("boot_index").and_then(|entry| u32::try_from(entry.integer()?).ok());
    disk.boot_order = position.map(|position| position + 1);
    Some(disk)
}
