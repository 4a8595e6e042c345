//! The settings of a virtual machine, for VM labels and for the members of a cluster.

use std::collections::BTreeMap;

use super::{Fragment, PullPolicy};
use crate::values::Quantity;

api_enum! { pub enum ServiceType { ClusterIP, NodePort, LoadBalancer } }
api_enum! { pub enum AccessMode { ReadWriteOnce, ReadWriteMany, ReadWriteOncePod } }
api_enum! { pub enum Bus { #[serde(rename = "virtio")] Virtio, #[serde(rename = "sata")] Sata, #[serde(rename = "scsi")] Scsi, #[serde(rename = "usb")] Usb } }

api_struct! {
    pub struct VmLabel {
        /// The container disk to boot from. It must run cloud-init and an SSH server.
        pub image: String,
        /// When to pull container disks.
        pub image_pull_policy: Option<PullPolicy>,
        /// A Secret of the pool's namespace to pull container disks and import images with.
        pub image_pull_secret: Option<String>,
        /// A CDI DataSource to clone and boot from, instead of `image`.
        pub data_source: Option<DataSource>,
        /// Virtual CPUs, as sockets. Default: the label's or the pool's cpu request, rounded up, else 1.
        pub cpu: Option<u32>,
        /// Guest memory. Default: the label's or the pool's memory request, else 1Gi.
        pub memory: Option<Quantity>,
        /// A KubeVirt instancetype, instead of `cpu` and `memory`.
        pub instancetype: Option<Matcher>,
        /// A KubeVirt preference.
        pub preference: Option<Matcher>,
        /// More disks.
        pub disks: Vec<Disk>,
        /// The account that `ssh` logs in to; it may use sudo. Default: nodepool.
        pub user: Option<String>,
        /// Public keys that may log in too.
        pub authorized_keys: Vec<String>,
        /// Your own cloud-config, as a map. Ours is merged into it, and lists are joined.
        pub cloud_init: Option<Fragment>,
        /// A Service in front of SSH. Default: none; `ssh` goes through the API server.
        pub service: Option<VmService>,
        /// Allow host disks, host devices and hook sidecars.
        pub privileged: bool,
        /// As in a pod.
        pub node_selector: BTreeMap<String, String>,
        /// As in a pod.
        pub tolerations: Vec<Fragment>,
        /// As in a pod.
        pub affinity: Option<Fragment>,
        /// As in a pod.
        pub priority_class_name: Option<String>,
        /// A whole VirtualMachine spec, instead of an image, data source, size and disks. Its inline cloud-config, if any, must be moved to `cloudInit`.
        pub template: Option<Fragment>,
    }
}

api_struct! {
    pub struct DataSource {
        /// The DataSource's name.
        pub name: String,
        /// Its namespace. Default: the pool's.
        pub namespace: Option<String>,
        /// The size of the clone. Default: that of the source.
        pub size: Option<Quantity>,
        /// The storage class of the clone.
        pub storage_class: Option<String>,
        /// The clone's access mode. Needed for storage that CDI does not know, as on k3s and kind.
        pub access_mode: Option<AccessMode>,
    }
}

api_struct! {
    pub struct Matcher {
        /// The object's name.
        pub name: String,
        /// Its kind. Default: the cluster-wide one.
        pub kind: Option<String>,
    }
}

api_struct! {
    /// Blank, unless one of `image`, `snapshot` and `volume` is set.
    pub struct Disk {
        /// The disk's name, which is also its serial number in the guest.
        pub name: String,
        /// Required for a blank disk. With `image`, it makes a persistent copy of that size.
        pub size: Option<Quantity>,
        /// A container disk.
        pub image: Option<String>,
        /// A VolumeSnapshot to restore, as NAMESPACE/NAME, or NAME in the pool's namespace.
        pub snapshot: Option<String>,
        /// An existing PersistentVolumeClaim. It is never deleted.
        pub volume: Option<String>,
        /// The storage class of a persistent disk.
        pub storage_class: Option<String>,
        /// A persistent disk's access mode. Needed for storage that CDI does not know, as on k3s and kind.
        pub access_mode: Option<AccessMode>,
        /// Default: virtio.
        pub bus: Bus,
        /// 1 boots first. The label's `image` or `dataSource` takes the first number that no disk has.
        pub boot_order: Option<u32>,
        /// Leave the disk behind when the VM goes, if anyone has held the VM.
        pub keep: bool,
    }
}

api_struct! {
    pub struct VmService {
        /// Default: ClusterIP.
        pub r#type: ServiceType,
        /// The Service's port. Default: 22 for a VM, 6443 for a cluster.
        pub port: Option<u16>,
        /// A host name by which clients reach a NodePort or a load balancer.
        pub host: Option<String>,
        /// Annotations for the Service.
        pub annotations: BTreeMap<String, String>,
    }
}

impl VmLabel {
    /// The account that `ssh` logs in to.
    pub fn login(&self) -> &str {
        self.user.as_deref().unwrap_or("nodepool")
    }
}
