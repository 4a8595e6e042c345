//! Kubeconfig files for the lab's API server.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Lab, TestPool};

pub struct Kubeconfigs {
    /// The administrator's entries.
    pub cluster: Value,
    admin: Value,
    pub folder: TempDir,
}

impl Kubeconfigs {
    pub fn new(lab: &Lab) -> Self {
        let file = lab.admin().kubectl("config view --raw --minify --flatten -o json").json();
        let (cluster, admin) = (file["clusters"][0]["cluster"].clone(), file["users"][0]["user"].clone());
        Self { cluster, admin, folder: TempDir::new().unwrap() }
    }

    /// The entry of a user who is in one pool alone.
    pub fn user_of(&self, pool: &TestPool) -> Value {
        let mut user = self.admin.clone();
        (user["as"], user["as-groups"]) = (pool.user("alice").name.into(), json!([pool.name]));
        user
    }

    /// A file with these contexts, each a name, a cluster and a user. The first is current.
    pub fn write(&self, name: &str, contexts: &[(&str, &Value, &Value)]) -> PathBuf {
        let each = |entry: &dyn Fn(&(&str, &Value, &Value)) -> Value| contexts.iter().map(entry).collect::<Value>();
        let file = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": contexts.first().map_or("", |context| context.0),
            "clusters": each(&|(name, cluster, _)| json!({"name": name, "cluster": cluster})),
            "users": each(&|(name, _, user)| json!({"name": name, "user": user})),
            "contexts": each(&|(name, ..)| json!({"name": name, "context": {"cluster": name, "user": name}})),
        });
        let path = self.folder.path().join(name);
        fs::write(&path, file.to_string()).unwrap();
        path
    }
}
