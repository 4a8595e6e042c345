//! What a leased VM needs around it: keys, user data, disks, a Service, and a note of where it runs.

use nodepool::{
    access,
    admission::identity_labels,
    api::VmLabel,
    json::Json,
    keys,
    kinds::{
        Kind,
        vm::{
            cloud_init::{self, Keys},
            disks, service,
            template::{self, SSH_PORT},
        },
    },
    node::{Node, Tenure},
};
use serde_json::{Value, json};
use ssh_key::{LineEnding, PrivateKey, private::Ed25519Keypair};

use super::Hands;
use crate::api::{Error, Path, Result, Tolerate};

impl Hands {
    fn vm_label(&self, node: &Node) -> Option<&VmLabel> {
        self.offer(node).ok()?.1.label.vm.as_ref()
    }

    /// Makes what the VM boots from, before its gate opens. Its keys are made once and never replaced.
    pub(super) async fn seed(&self, node: &Node) -> Result<()> {
        let vm = self.vm_label(node).ok_or_else(|| Error::Hopeless("its label is no longer on offer".into()))?;
        let (api, furniture) = (self.api(), Kind::Vm.furniture(&node.id));
        let keys = new_keys()?;
        let mut secret = key_secret(&access::owned_metadata(node), vm.login(), &keys);
        secret["stringData"][keys::USER_DATA] = cloud_init::user_data(vm, &keys, &[], &[]).into();
        if api.create(&secret).await.or_present()?.is_none() {
            let owner = api.get(&Path::of(&secret)).await?["metadata"]["ownerReferences"][0]["uid"].take();
            if owner != node.uid.as_str() {
                return Err(Error::not_yet(format!(
                    "the Secret {furniture} of an earlier VM of this name is still there"
                )));
            }
        }
        let mut kept = template::kept_disks(vm, &furniture);
        let own = template::spec(vm, &furniture, Some(&furniture))["dataVolumeTemplates"].take();
        self.give_logins(vm, &[own.items(), &kept].concat(), &access::owned_metadata(node)).await?;
        for disk in &mut kept {
            // The VM owns it until the hand-over, so a disk that nobody held goes with its VM.
            let name = disk["metadata"]["name"].take();
            disk["metadata"] = access::owned_metadata(node);
            disk["metadata"]["name"] = name;
            disks::default_source(disk, &node.namespace);
            api.create(disk).await.or_present()?;
        }
        Ok(())
    }

    /// Makes the Secrets with which CDI imports `volumes`. They get `metadata`, but for its name.
    pub(super) async fn give_logins(&self, vm: &VmLabel, volumes: &[Value], metadata: &Value) -> Result<()> {
        for volume in volumes {
            let Some((image, name)) = disks::wants_login(volume).zip(vm.image_pull_secret.as_ref()) else { continue };
            let found = self.api().get(&Path::core("Secret", metadata["namespace"].text(), name)).await.or_absent()?;
            let login = disks::login(&found.unwrap_or_default(), image);
            let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": login});
            secret["metadata"]["name"] = volume["metadata"]["name"].clone();
            self.api().apply(&secret).await?;
        }
        Ok(())
    }

    /// Makes the VM's Service if it is `first` furnished, and hands it over if it was warm and ready.
    pub(super) async fn furnish_vm(&self, node: &Node, first: bool) -> Result<()> {
        if let Some(settings) = self.vm_label(node).and_then(|vm| vm.service.as_ref()).filter(|_| first) {
            let selector = json!({keys::NODE: node.id});
            self.api().apply(&service::object(settings, access::owned_metadata(node), &selector, SSH_PORT)).await?;
        }
        if node.ready_at.is_some() { self.hand_over(node).await } else { Ok(()) }
    }

    /// Adds to `patch` where a VM that has become ready is, and hands it over if it has a holder.
    pub(super) async fn welcome(&self, node: &Node, patch: &mut Value) -> Result<()> {
        self.locate(node, patch).await?;
        self.hand_over(node).await
    }

    /// Fails a launch whose disks cannot be made, and follows a ready VM to another machine.
    pub(super) async fn tend_vm(&self, node: &Node) -> Result<()> {
        if node.ready_at.is_none() {
            let Some(vm) = self.api().get(&Path::node(node)).await.or_absent()? else { return Ok(()) };
            return self.disk_problem(&vm).await.map_or(Ok(()), |problem| Err(Error::Hopeless(problem)));
        }
        let mut patch = json!({"metadata": {"uid": node.uid}});
        self.locate(node, &mut patch).await?;
        if patch.annotation(keys::HOST).is_some_and(|host| Some(host) != node.host.as_deref()) {
            self.api().merge(&Path::node(node), &patch).await.or_absent()?;
        }
        Ok(())
    }

    /// Why one of a VM's DataVolumes cannot be made. One that cannot be read is taken to be on its way.
    pub(super) async fn disk_problem(&self, vm: &Value) -> Option<String> {
        for name in disks::names(vm) {
            let volume = self.api().get(&data_volumes(vm["metadata"]["namespace"].text()).join(name)).await;
            if let Some(problem) = disks::problem(&volume.unwrap_or_default()) {
                return Some(problem);
            }
        }
        None
    }

    /// Makes a ready VM its holder's, before they can enter: its kept disks outlive it, and its labels name them.
    async fn hand_over(&self, node: &Node) -> Result<()> {
        if node.tenure != Tenure::Leased {
            return Ok(());
        }
        let (api, all) = (self.api(), data_volumes(&node.namespace));
        let found = api.get(&all.with("labelSelector", &format!("{}={}", keys::NODE, node.id))).await.or_absent()?;
        for disk in found.unwrap_or_default()["items"].items() {
            let owner = &disk["metadata"]["ownerReferences"][0];
            if owner["uid"] == node.uid.as_str() && owner["controller"] != true {
                let patch = json!({"metadata": {"ownerReferences": null}});
                api.merge(&all.join(disk["metadata"]["name"].text()), &patch).await?;
            }
        }
        self.relabel_vm(node).await
    }

    /// A warm VM's dynamic labels were made for nobody, and KubeVirt copies labels only to what it creates.
    async fn relabel_vm(&self, node: &Node) -> Result<()> {
        let found = self.offer(node).ok().filter(|(_, offer)| !offer.label.dynamic_labels.is_empty());
        let Some((policy, offer)) = found else { return Ok(()) };
        let (user, ticket, tags) = (node.user.as_ref(), node.ticket.as_deref(), node.tags.clone());
        let current = identity_labels(&self.world.catalog, &policy.pool, &offer.label, &node.id, user, ticket, tags);
        let labels: Value = offer.label.dynamic_labels.keys().map(|key| (key, current.get(key).cloned())).collect();
        let patch = json!({"metadata": {"labels": labels}});
        self.api().merge(&instance(node), &patch).await.or_absent()?;
        for pod in self.api().get(&launchers(node)).await?["items"].items() {
            let path = Path::core("Pod", &node.namespace, pod["metadata"]["name"].text());
            self.api().merge(&path, &patch).await.or_absent()?;
        }
        Ok(())
    }

    /// Adds to `patch` where the VM runs and where its SSH server answers.
    async fn locate(&self, node: &Node, patch: &mut Value) -> Result<()> {
        let (api, paths) = (self.api(), [instance(node), launchers(node)]);
        let (instance, pods) = tokio::try_join!(api.get(&paths[0]), api.get(&paths[1]))?;
        // A migration has two launchers.
        let runs_guest = |pod: &&Value| {
            pod["status"]["phase"] == "Running" && pod["spec"]["nodeName"] == instance["status"]["nodeName"]
        };
        let launcher = pods["items"].items().iter().find(runs_guest).unwrap_or(&Value::Null);
        let address = match self.vm_label(node).and_then(|vm| vm.service.as_ref()) {
            Some(settings) => {
                let found = api.get(&Path::core("Service", &node.namespace, &Kind::Vm.furniture(&node.id))).await?;
                let address = service::address(settings, &found, launcher["status"]["hostIP"].some_text());
                Some(address.ok_or_else(|| Error::not_yet("its load balancer has no address"))?)
            }
            None => launcher["status"]["podIP"].some_text().map(|ip| service::join(ip, SSH_PORT.into())),
        };
        let annotations = &mut patch["metadata"]["annotations"];
        annotations[keys::ADDRESS] = address.into();
        annotations[keys::HOST] = launcher["spec"]["nodeName"].clone();
        Ok(())
    }
}

fn data_volumes(namespace: &str) -> Path {
    Path::all("cdi.kubevirt.io/v1beta1", "DataVolume", namespace)
}

fn instance(node: &Node) -> Path {
    Path::all(Kind::Vm.api_version(), "VirtualMachineInstance", &node.namespace).join(&node.id)
}

/// CDI's pods have the node's label too.
fn launchers(node: &Node) -> Path {
    let selector = format!("kubevirt.io=virt-launcher,{}={}", keys::NODE, node.id);
    Path::all("v1", "Pod", &node.namespace).with("labelSelector", &selector)
}

pub fn new_keys() -> Result<Keys> {
    let pair = || -> ssh_key::Result<(String, String)> {
        let key = PrivateKey::from(Ed25519Keypair::from_seed(&rand::random()));
        Ok((key.to_openssh(LineEnding::LF)?.to_string(), key.public_key().to_openssh()?))
    };
    let made = pair()
        .and_then(|user| Ok((user, pair()?)))
        .map_err(|error| Error::Hopeless(format!("making SSH keys: {error}")));
    let ((user_private, user_public), (host_private, host_public)) = made?;
    Ok(Keys { user_private, user_public, host_private, host_public })
}

/// The Secret that `ssh` reads.
pub fn key_secret(metadata: &Value, login: &str, keys: &Keys) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "immutable": true, "stringData": {
        keys::SSH_USER: login,
        keys::SSH_PRIVATE_KEY: keys.user_private,
        keys::SSH_HOST_KEY: keys.host_public,
    }})
}
