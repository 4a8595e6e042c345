//! A VM's user data: the admin's cloud-config with ours merged in.
//!
//! It is built as data and only then written as YAML, so no text of the admin's can change its structure.

use serde_json::{Value, json};

use crate::api::VmLabel;
use crate::documents;
use crate::raw::{Draft, Json};

/// A VM's SSH keys, in OpenSSH's formats.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Keys {
    pub user_private: String,
    pub user_public: String,
    pub host_private: String,
    pub host_public: String,
}

/// `files` and `commands` come after the admin's own.
pub fn user_data(vm: &VmLabel, keys: &Keys, files: &[Value], commands: &[Value]) -> String {
    let mut config = Draft::new(vm.cloud_init.clone().unwrap_or_default().into());
    let login = vm.login();
    config.join(&["users"], &[json!({"name": login})], Some("name"));
    let index = config.get(&["users"]).items().iter().position(|user| user["name"] == login).unwrap_or(0).to_string();
    config.fill(&["users", &index], &json!({"shell": "/bin/bash", "sudo": "ALL=(ALL) NOPASSWD:ALL"}));
    let authorized = std::iter::once(&keys.user_public).chain(&vm.authorized_keys).map(|key| key.trim().into());
    config.join(&["users", &index, "ssh_authorized_keys"], &authorized.collect::<Vec<Value>>(), None);
    if login == "root" {
        config.set(&["disable_root"], false);
    }
    config.set(&["ssh_keys"], json!({"ed25519_private": keys.host_private, "ed25519_public": keys.host_public}));
    config.join(&["write_files"], files, None);
    config.join(&["runcmd"], commands, None);
    format!("#cloud-config\n{}", documents::to_yaml(config.value()))
}
