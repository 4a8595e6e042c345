//! The settings of a kubeadm cluster.

use super::{VmLabel, VmService};

use crate::raw::to_value;

api_struct! {
    pub struct ClusterLabel {
        /// The one control-plane VM.
        pub control_plane: VmLabel,
        /// The worker VMs. With no image, data source or template, they are made like the control plane.
        pub workers: Workers,
        /// The Kubernetes version, such as v1.34.3. Default: that of the image's kubeadm.
        pub version: Option<String>,
        /// The range of pod addresses; it must not overlap the host cluster's. Default: 10.201.0.0/16.
        pub pod_cidr: Option<String>,
        /// The range of Service addresses; it must not overlap the host cluster's. Default: 10.202.0.0/16.
        pub service_cidr: Option<String>,
        /// Where kubeadm pulls the control plane's images from.
        pub image_repository: Option<String>,
        /// The network plugin: an https URL of a manifest, or the manifest itself. Default: none; the image brings one.
        pub cni: Option<String>,
        /// Shell commands that every member runs before kubeadm.
        pub pre_commands: Vec<String>,
        /// Shell commands that every member runs after kubeadm.
        pub post_commands: Vec<String>,
        /// The Service in front of the API server. Default: ClusterIP.
        pub service: VmService,
    }
}

api_struct! {
    pub struct Workers {
        /// How many workers a new cluster has. Default: 0, and the control plane runs pods.
        pub count: u32,
        /// The most that `scale` may ask for. Default: 10, or `count` if that is more.
        pub max: Option<u32>,
        #[serde(flatten)]
        pub vm: VmLabel,
    }
}

impl ClusterLabel {
    /// The workers' settings, with the control plane's where they name nothing to boot.
    pub fn worker(&self) -> VmLabel {
        let own = &self.workers.vm;
        if !own.image.is_empty() || own.data_source.is_some() || own.template.is_some() {
            return own.clone();
        }
        let mut merged = to_value(&self.control_plane);
        json_patch::merge(&mut merged, &to_value(own));
        serde_json::from_value(merged).unwrap_or_default()
    }

    /// The most workers that `scale` may ask for.
    pub fn max_workers(&self) -> u32 {
        self.workers.max.unwrap_or(self.workers.count.max(10))
    }

    /// `podCidr`, or its default.
    pub fn pod_range(&self) -> &str {
        self.pod_cidr.as_deref().unwrap_or("10.201.0.0/16")
    }

    /// `serviceCidr`, or its default.
    pub fn service_range(&self) -> &str {
        self.service_cidr.as_deref().unwrap_or("10.202.0.0/16")
    }
}
