//! What a leased VM needs around it: keys, user data, disks, a Service, and a note of where it runs.

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ListParams, ObjectMeta, Patch};
use nodepool::api::{Kind, VmLabel};
use nodepool::kind::vm::{
    self,
    cloud_init::{self, Keys},
    disks, service,
    template::{self, SSH_PORT},
};
use nodepool::node::{Node, Tenure};
use nodepool::provision::access;
use nodepool::raw::{Json, Meta, keys, to_value};
use serde_json::{Value, json};
use ssh_key::{LineEnding, PrivateKey, private::Ed25519Keypair};

use super::{Executor, Provision};
use crate::api::{self, Api, Error, Remote, Result, Tolerate};
use crate::keeper::leftovers::{self, PODS};

const CDI: &str = "cdi.kubevirt.io/v1beta1";

pub(super) struct Vms;

#[async_trait]
impl Provision for Vms {
    fn patch<'a>(&self, changes: &'a Value) -> Patch<&'a Value> {
        Patch::Merge(changes)
    }

    /// Makes what the VM boots from. Its keys are made once and never replaced.
    async fn before_opening(&self, executor: &Executor, node: &Node) -> Result {
        let vm = settings(executor, node).ok_or_else(|| Error::Hopeless("its label is no longer on offer".into()))?;
        let (api, name, keys) = (&executor.api, Kind::Vm.dependent_name(&node.id), new_keys()?);
        let user_data = cloud_init::user_data(vm, &keys, &[], &[]);
        let secret = key_secret(access::owned(node), vm.login(), &keys, &[(keys::USER_DATA, &user_data)]);
        if api.create(&secret).await.or_present()?.is_none() {
            let found = api.core("Secret", &node.namespace, &name).get().await?;
            if found["metadata"]["ownerReferences"][0]["uid"] != node.uid.as_str() {
                return Err(Error::NotYet(format!("the Secret {name} of an earlier VM of this name is still there")));
            }
        }
        let mut kept = template::kept_disks(vm, &name);
        let own = template::spec(vm, &name, Some(&name))["dataVolumeTemplates"].take();
        give_logins(api, vm, &[own.items(), &kept].concat(), &secret.metadata).await?;
        for disk in &mut kept {
            // The VM owns it until the hand-over, so a disk that nobody held goes with its VM.
            disk["metadata"] = to_value(&named_after(disk, &secret.metadata));
            disks::default_source(disk, &node.namespace);
            api.create(disk).await.or_present()?;
        }
        Ok(())
    }

    async fn build(&self, executor: &Executor, node: &Node, _: &mut Value) -> Result {
        if let Some(settings) = settings(executor, node).and_then(|vm| vm.service.as_ref()) {
            let selector = json!({keys::NODE: node.id});
            executor.api.apply(&service::object(settings, access::owned_metadata(node), &selector, SSH_PORT)).await?;
        }
        self.hand_over(executor, node).await
    }

    /// One that is still starting is handed over when it becomes ready.
    async fn hand_over(&self, executor: &Executor, node: &Node) -> Result {
        if node.ready_at.is_some() { give_to_holder(executor, node).await } else { Ok(()) }
    }

    async fn before_ready(&self, executor: &Executor, node: &Node, patch: &mut Value) -> Result {
        locate(executor, node, patch).await?;
        give_to_holder(executor, node).await
    }

    /// Fails a launch whose disks cannot be made, and follows a ready VM to another machine.
    async fn tend(&self, executor: &Executor, node: &Node) -> Result {
        let api = &executor.api;
        if node.ready_at.is_none() {
            let Some(vm) = api.node(node).get().await.or_absent()? else { return Ok(()) };
            return disk_problem(api, &vm).await.map_or(Ok(()), |problem| Err(Error::Hopeless(problem)));
        }
        let mut patch = json!({"metadata": {"uid": node.uid}});
        locate(executor, node, &mut patch).await?;
        if patch.annotation(keys::HOST).is_some_and(|host| Some(host) != node.host.as_deref()) {
            api.node(node).merge(&patch).await.or_absent()?;
        }
        Ok(())
    }

    /// It owns all that is to go with it.
    async fn dismantle(&self, _: &Executor, _: &Node) -> Result {
        Ok(())
    }

    async fn empty(&self, executor: &Executor, node: &Node) -> Result<bool> {
        let launchers = || leftovers::find(&executor.api, PODS, &node.namespace, of_launchers(node));
        leftovers::remove(&executor.api, launchers().await?).await?;
        Ok(launchers().await?.is_empty())
    }

    fn last_opening(&self, node: &Node) -> Option<Value> {
        node.run_strategy.as_deref().map(vm::opening)
    }
}

fn settings<'a>(executor: &'a Executor, node: &Node) -> Option<&'a VmLabel> {
    executor.offer(node).ok()?.1.label.vm.as_ref()
}

fn named_after(volume: &Value, metadata: &ObjectMeta) -> ObjectMeta {
    ObjectMeta { name: Some(volume.name().into()), ..metadata.clone() }
}

/// Makes the Secrets with which CDI imports `volumes`. They get `metadata`, but for its name.
pub async fn give_logins(api: &Api, vm: &VmLabel, volumes: &[Value], metadata: &ObjectMeta) -> Result {
    for volume in volumes {
        let Some((image, name)) = disks::wants_login(volume).zip(vm.image_pull_secret.as_ref()) else { continue };
        let found = api.core("Secret", metadata.namespace.as_deref().unwrap_or_default(), name).get().await;
        let login = disks::login(&found.or_absent()?.unwrap_or_default(), image);
        let secret = api::secret(named_after(volume, metadata), login.entries().map(|(key, it)| (key, it.text())));
        api.apply(&to_value(&secret)).await?;
    }
    Ok(())
}

/// Why one of a VM's DataVolumes cannot be made. One that cannot be read is taken to be on its way.
pub async fn disk_problem(api: &Api, vm: &Value) -> Option<String> {
    for name in disks::names(vm) {
        let volume = api.object(CDI, "DataVolume", vm.namespace(), name).get().await;
        if let Some(problem) = disks::problem(&volume.unwrap_or_default()) {
            return Some(problem);
        }
    }
    None
}

/// Makes a ready VM its holder's, before they can enter: its kept disks outlive it, and its labels name them.
async fn give_to_holder(executor: &Executor, node: &Node) -> Result {
    if node.tenure != Tenure::Leased {
        return Ok(());
    }
    let (api, ours) = (&executor.api, ListParams::default().labels(&format!("{}={}", keys::NODE, node.id)));
    let found = api.list(CDI, "DataVolume", &node.namespace, ours).await.or_absent()?;
    for disk in found.unwrap_or_default()["items"].items() {
        let owner = &disk["metadata"]["ownerReferences"][0];
        if owner["uid"] == node.uid.as_str() && owner["controller"] != true {
            let disk = api.object(CDI, "DataVolume", &node.namespace, disk.name());
            disk.merge(&json!({"metadata": {"ownerReferences": null}})).await?;
        }
    }
    // KubeVirt copies labels only to what it creates.
    let Some(patch) = executor.relabelling(node) else { return Ok(()) };
    instance(api, node).merge(&patch).await.or_absent()?;
    for pod in launchers(api, node).await?["items"].items() {
        api.core("Pod", &node.namespace, pod.name()).merge(&patch).await.or_absent()?;
    }
    Ok(())
}

/// Adds to `patch` where the VM runs and where its SSH server answers.
async fn locate(executor: &Executor, node: &Node, patch: &mut Value) -> Result {
    let (api, instance) = (&executor.api, instance(&executor.api, node));
    let (instance, pods) = tokio::try_join!(instance.get(), launchers(api, node))?;
    // A migration has two launchers.
    let runs_guest =
        |pod: &&Value| pod["status"]["phase"] == "Running" && pod["spec"]["nodeName"] == instance["status"]["nodeName"];
    let launcher = pods["items"].items().iter().find(runs_guest).unwrap_or(&Value::Null);
    let address = match settings(executor, node).and_then(|vm| vm.service.as_ref()) {
        Some(settings) => {
            let found = api.core("Service", &node.namespace, &Kind::Vm.dependent_name(&node.id)).get().await?;
            let address = service::address(settings, &found, launcher["status"]["hostIP"].some_text());
            Some(address.ok_or_else(|| Error::NotYet("its load balancer has no address".into()))?)
        }
        None => launcher["status"]["podIP"].some_text().map(|ip| service::join(ip, SSH_PORT.into())),
    };
    let annotations = &mut patch["metadata"]["annotations"];
    annotations[keys::ADDRESS] = address.into();
    annotations[keys::HOST] = launcher["spec"]["nodeName"].clone();
    Ok(())
}

fn instance<'a>(api: &'a Api, node: &Node) -> Remote<'a> {
    api.object(Kind::Vm.api_version(), "VirtualMachineInstance", &node.namespace, &node.id)
}

async fn launchers(api: &Api, node: &Node) -> Result<Value> {
    api.workloads(Kind::Pod, &node.namespace, of_launchers(node)).await
}

/// CDI's pods have the node's label too.
fn of_launchers(node: &Node) -> ListParams {
    ListParams::default().labels(&format!("kubevirt.io=virt-launcher,{}={}", keys::NODE, node.id))
}

/// Fresh SSH keys for a guest and its user.
pub fn new_keys() -> Result<Keys> {
    let pair = || {
        let key = PrivateKey::from(Ed25519Keypair::from_seed(&rand::random()));
        let texts = key.to_openssh(LineEnding::LF).and_then(|it| Ok((it.to_string(), key.public_key().to_openssh()?)));
        texts.map_err(|error| Error::Hopeless(format!("making SSH keys: {error}")))
    };
    let ((user_private, user_public), (host_private, host_public)) = (pair()?, pair()?);
    Ok(Keys { user_private, user_public, host_private, host_public })
}

/// The Secret that `ssh` reads, with `more` entries.
pub fn key_secret(metadata: ObjectMeta, login: &str, keys: &Keys, more: &[(&str, &str)]) -> Secret {
    let ssh =
        [(keys::SSH_USER, login), (keys::SSH_PRIVATE_KEY, &keys.user_private), (keys::SSH_HOST_KEY, &keys.host_public)];
    Secret { immutable: Some(true), ..api::secret(metadata, [&ssh, more].concat()) }
}
