//! What a leased VM needs around it: keys, user data, kept disks and a Service.

use nodepool::{
    access,
    api::VmLabel,
    json::Json,
    keys,
    kinds::{
        Kind,
        vm::{
            cloud_init::{self, Keys},
            service,
            template::{self, SSH_PORT},
        },
    },
    node::Node,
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
        for mut disk in template::kept_disks(vm, &furniture) {
            disk["metadata"]["namespace"] = node.namespace.as_str().into();
            disk["metadata"]["labels"] = json!({keys::NODE: node.id});
            api.create(&disk).await.or_present()?;
        }
        Ok(())
    }

    pub(super) async fn expose(&self, node: &Node) -> Result<()> {
        let Some(settings) = self.vm_label(node).and_then(|vm| vm.service.as_ref()) else { return Ok(()) };
        self.api()
            .apply(&service::object(settings, access::owned_metadata(node), &json!({keys::NODE: node.id}), SSH_PORT))
            .await
            .map(drop)
    }

    /// Adds to `patch` where the VM runs and where its SSH server answers.
    pub(super) async fn locate(&self, node: &Node, patch: &mut Value) -> Result<()> {
        let api = self.api();
        let pods = api
            .get(&Path::all("v1", "Pod", &node.namespace).with("labelSelector", &format!("{}={}", keys::NODE, node.id)))
            .await?;
        let launcher =
            pods["items"].items().iter().find(|pod| pod["status"]["phase"] == "Running").unwrap_or(&Value::Null);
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
