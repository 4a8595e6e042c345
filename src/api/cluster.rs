//! The settings of a kubeadm cluster.

use super::{VmLabel, VmService};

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
