//! Everything needed to make a cluster's members, fixed when the cluster is born and kept in its Secret.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{API_PORT, CONTROL_PLANE};
use crate::api::{ClusterLabel, Kind, Label, Pool, PoolSpec, Resources, VmLabel};
use crate::documents;
use crate::kind::vm::{
    self,
    cloud_init::{self, Keys},
    disks,
    template::INSTANCE,
};
use crate::node::Node;
use crate::raw::{Draft, keys};
use crate::values::Span;

/// Long enough for a guest to pull its disk and boot.
const TOKEN_LIFE: Span = Span::minutes(30);
const KUBEADM: &str = "kubeadm.k8s.io/v1beta4";

/// A worker that is added later is made from this, so editing the label changes no running cluster or its charge.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recipe {
    pub label: Label,
    pub defaults: Resources,
    pub keys: Keys,
    pub ca_certificate: String,
    pub ca_key: String,
    /// SHA-256 of the CA's public key, in hex. Workers trust no other control plane.
    pub ca_hash: String,
    /// For the workers that start with the cluster.
    pub first_token: String,
    /// The Service's cluster address, as `host:port`.
    pub endpoint: String,
    /// Every name and address that the API's certificate must cover.
    pub hosts: Vec<String>,
    /// Where users reach the API, as a URL.
    pub server: String,
}

impl Recipe {
    /// The VM settings of the member `name`.
    pub fn settings(&self, name: &str) -> VmLabel {
        let of = |cluster: &ClusterLabel| {
            if name == CONTROL_PLANE { cluster.control_plane.clone() } else { cluster.worker() }
        };
        self.label.cluster.as_ref().map(of).unwrap_or_default()
    }

    /// The Secret with a member's user data, and its VM.
    pub fn member(&self, node: &Node, name: &str, token: &str) -> [Value; 2] {
        let cluster = self.label.cluster.clone().unwrap_or_default();
        let (leads, settings) = (name == CONTROL_PLANE, self.settings(name));
        let alone = node.sandbox.as_ref().is_none_or(|sandbox| sandbox.workers_wanted == 0);
        let mut files =
            if leads { self.control_plane_files(&cluster, alone) } else { vec![self.join_file(name, token)] };
        for (stage, commands) in [("pre", &cluster.pre_commands), ("post", &cluster.post_commands)] {
            files.extend(
                commands
                    .iter()
                    .enumerate()
                    .map(|(index, command)| file(&format!("/etc/nodepool/{stage}-{index:03}"), command)),
            );
        }
        files.push(file("/etc/nodepool/member.sh", include_str!("member.sh")));
        let user_data =
            cloud_init::user_data(&settings, &self.keys, &files, &[json!(["sh", "/etc/nodepool/member.sh"])]);

        let (namespace, dependent) = (node.work_namespace(), Kind::Vm.dependent_name(name));
        let pool = Pool::new(&namespace, PoolSpec { defaults: self.defaults.clone(), ..PoolSpec::default() });
        let mut vm = Draft::new(vm::render(&pool, &self.label, &settings, name, &dependent));
        let marks =
            json!({keys::MEMBER: name, keys::NODE: node.id, keys::NODE_ID: node.id, keys::NODE_LABEL: self.label.name});
        vm.force(&["spec", "template", "metadata", "labels"], &marks);
        vm.force(&["metadata", "labels"], &marks);
        vm.remove(&["metadata", "labels", keys::LABEL]);
        vm.set(&["metadata", "labels", keys::SANDBOX], node.uid.as_str());
        vm.set(&["spec", "runStrategy"], "Once");
        // A member cannot migrate, so where migrating is the default, as on OpenShift, it would block every drain.
        vm.fill(&[&INSTANCE[..], &["evictionStrategy"]].concat(), &"None".into());
        if settings.template.is_none() {
            // Behind KubeVirt's usual masquerading, every guest would believe that it has the same address.
            vm.set(
                &[&INSTANCE[..], &["domain", "devices", "interfaces"]].concat(),
                json!([{"name": "default", "bridge": {}}]),
            );
        }
        let mut vm = vm.finish().0;
        for volume in vm.pointer_mut("/spec/dataVolumeTemplates").and_then(Value::as_array_mut).into_iter().flatten() {
            disks::default_source(volume, &node.namespace);
        }
        let metadata = json!({"name": dependent, "namespace": namespace});
        [
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {keys::USER_DATA: user_data}}),
            vm,
        ]
    }

    fn control_plane_files(&self, cluster: &ClusterLabel, alone: bool) -> Vec<Value> {
        let mut init = json!({
            "apiVersion": KUBEADM,
            "kind": "InitConfiguration",
            "bootstrapTokens": [{"token": self.first_token, "ttl": TOKEN_LIFE}],
            "localAPIEndpoint": {"bindPort": API_PORT},
            "nodeRegistration": {"name": CONTROL_PLANE},
        });
        if alone {
            init["nodeRegistration"]["taints"] = json!([]);
        }
        let hosts: Vec<_> = self.hosts.iter().map(String::as_str).chain(["127.0.0.1", "localhost"]).collect();
        let mut configuration = json!({
            "apiVersion": KUBEADM,
            "kind": "ClusterConfiguration",
            // Left out, it would be looked up on the internet.
            "kubernetesVersion": cluster.version.as_deref().unwrap_or("@IMAGE_VERSION@"),
            "networking": {"podSubnet": cluster.pod_range(), "serviceSubnet": cluster.service_range()},
            "apiServer": {"certSANs": hosts},
        });
        if let Some(repository) = &cluster.image_repository {
            configuration["imageRepository"] = repository.as_str().into();
        }
        let mut files = vec![
            file("/etc/nodepool/control-plane", "\n"),
            file("/etc/nodepool/kubeadm.yaml", &[&init, &configuration].map(documents::to_yaml).join("---\n")),
            file("/etc/kubernetes/pki/ca.crt", &self.ca_certificate),
            file("/etc/kubernetes/pki/ca.key", &self.ca_key),
        ];
        match cluster.cni.as_deref() {
            Some(url) if url.starts_with("https://") => files.push(file("/etc/nodepool/cni", url)),
            Some(manifest) => files.extend([
                file("/etc/nodepool/cni", "/etc/nodepool/cni.yaml"),
                file("/etc/nodepool/cni.yaml", manifest),
            ]),
            None => {}
        }
        files
    }

    fn join_file(&self, name: &str, token: &str) -> Value {
        let discovery = json!({"apiServerEndpoint": self.endpoint, "token": token, "caCertHashes": [format!("sha256:{}", self.ca_hash)]});
        let join = json!({
            "apiVersion": KUBEADM,
            "kind": "JoinConfiguration",
            "discovery": {"bootstrapToken": discovery},
            "nodeRegistration": {"name": name},
            // It boots beside its control plane, and waits for it.
            "timeouts": {"discovery": TOKEN_LIFE},
        });
        file("/etc/nodepool/kubeadm.yaml", &documents::to_yaml(&join))
    }
}

fn file(path: &str, content: &str) -> Value {
    json!({"path": path, "permissions": "0600", "content": content})
}

/// A kubeadm token, `[a-z0-9]{6}.[a-z0-9]{16}`, with 110 bits of `random` in it.
pub fn token_from(random: [u8; 22]) -> String {
    let mut token: String = random.iter().filter_map(|byte| char::from_digit(u32::from(byte % 32), 32)).collect();
    token.insert(6, '.');
    token
}

/// What makes a token valid for joining, to be created in the cluster itself.
pub fn bootstrap_secret(token: &str, now: Timestamp) -> Value {
    let (id, secret) = token.split_once('.').unwrap_or_default();
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": format!("bootstrap-token-{id}"), "namespace": "kube-system"},
        "type": "bootstrap.kubernetes.io/token",
        "stringData": {
            "token-id": id,
            "token-secret": secret,
            "expiration": format!("{:.0}", TOKEN_LIFE.after(now)),
            "usage-bootstrap-authentication": "true",
            "usage-bootstrap-signing": "true",
            "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
        },
    })
}
