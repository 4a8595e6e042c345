use std::path::{Path, PathBuf};

use anyhow::Result;
use nodepool::node::State;
use nodepool::raw::{Json, keys};
use serde_json::{Value, json};

use crate::access::{
    Login,
    credentials::{self, Credentials},
    entrance, members,
    ssh::{self, NodeSecret},
};
use crate::cluster::Flags;
use crate::nodes::{Fleet, Handle, LEASED, cache, find_all};
use crate::output;

/// Print an Ansible inventory of nodes, with a group for each label
///
/// The inventory holds no secret: it names kubeconfigs and keys, which are written to private files. Pods need the
/// collection kubernetes.core.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nodepool inventory > hosts.yaml
  ansible -i hosts.yaml all -m raw -a 'uname -a'

  kubectl nodepool inventory small-x7k2p9qd --dir \"$RUNNER_TEMP\"")]
pub struct Args {
    /// The nodes. Default: all that you hold
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Where to write the credentials. Default: kubectl's cache, from which `release` removes them
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
    /// Reach VMs by their Services, and not through the API server
    #[arg(long)]
    direct: bool,
    /// The output format
    #[arg(short, long, default_value = "yaml", value_parser = ["yaml", "json"])]
    output: String,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let handles = if self.ids.is_empty() { own_nodes(flags).await? } else { find_all(flags, &self.ids).await? };
        let mut inventory = json!({"all": {"hosts": {}, "children": {}}});
        for mut handle in handles {
            let folder = cache::folder(&handle.node.id, self.dir.as_deref())?;
            let label = handle.node.label.as_deref().unwrap_or_default();
            let group = format!("label_{}", label.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
            for (name, mut variables) in self.hosts(&mut handle, &folder).await? {
                describe(&handle, &mut variables);
                inventory["all"]["children"][&group]["hosts"][&name] = json!({});
                inventory["all"]["hosts"][name] = variables;
            }
        }
        output::document(&inventory, &self.output)
    }

    /// A node's hosts and their variables: one, or one for each member.
    async fn hosts(&self, handle: &mut Handle, folder: &Path) -> Result<Vec<(String, Value)>> {
        let (id, kubeconfig) = (handle.node.id.clone(), folder.join("kubeconfig"));
        let entrance = entrance(&handle.node);
        if entrance.api.is_some() || !matches!(entrance.login, Login::Ssh) {
            cache::write_private(&kubeconfig, &credentials::kubeconfig(&[Credentials::issue(handle, None).await?]))?;
        }
        let variables = match entrance.login {
            Login::Exec(container) => json!({
                "ansible_connection": "kubectl",
                "ansible_kubectl_kubeconfig": kubeconfig,
                "ansible_kubectl_context": id,
                "ansible_kubectl_namespace": handle.node.work_namespace(),
                "ansible_kubectl_pod": id,
                "ansible_kubectl_container": container(handle, None)?.name.unwrap_or_default(),
            }),
            Login::None => json!({"ansible_connection": "local", "nodepool_kubeconfig": kubeconfig}),
            Login::Ssh if !entrance.has_members => {
                self.by_ssh(handle, &NodeSecret::read(handle).await?, None, folder)?
            }
            Login::Ssh => {
                let secret = NodeSecret::read(handle).await?;
                let host = |(number, member): (usize, &nodepool::api::Member)| {
                    let mut variables = self.by_ssh(handle, &secret, Some(number), folder)?;
                    (variables["nodepool_kubeconfig"], variables["nodepool_member"]) =
                        (json!(kubeconfig), json!(member.name));
                    Ok((format!("{id}-{number}"), variables))
                };
                return members(&handle.node).into_iter().flatten().enumerate().map(host).collect();
            }
        };
        Ok(vec![(id, variables)])
    }

    fn by_ssh(&self, handle: &Handle, secret: &NodeSecret, member: Option<usize>, folder: &Path) -> Result<Value> {
        let route = if self.direct {
            ssh::direct_route(handle)?
        } else {
            let mut words = vec![std::env::current_exe()?.display().to_string()];
            words.extend(handle.cluster().flags().to_arguments(handle.cluster().context()));
            words.extend(["port-forward".into(), "--stdio".into(), handle.node.id.clone(), ssh::PORT.to_string()]);
            words.extend(member.map(|number| format!("--member={number}")));
            vec![format!("ProxyCommand {}", ssh::quoted(&words)?.replace('%', "%%"))]
        };
        let config = secret.write_config(folder, &format!("ssh-config-{}", member.unwrap_or(0)), &route)?;
        Ok(json!({
            "ansible_connection": "ssh",
            "ansible_user": secret.entry(keys::SSH_USER)?.trim(),
            "ansible_ssh_common_args": ssh::quoted(&["-F".into(), config.display().to_string()])?,
        }))
    }
}

fn describe(handle: &Handle, variables: &mut Value) {
    let (node, label) = (&handle.node, handle.label());
    variables["ansible_python_interpreter"] = label.and_then(|it| it.python_path.as_deref()).unwrap_or("auto").into();
    if let Some(shell) = label.and_then(|it| it.shell_type.as_deref()) {
        variables["ansible_shell_type"] = shell.into();
    }
    let facts = json!({
        "id": node.id,
        "label": node.label,
        "pool": handle.pool().name(),
        "provider": handle.pool().provider(),
        "namespace": node.work_namespace(),
        "address": node.address,
        "host_id": node.host,
        "attributes": handle.pool().spec.node_attributes,
    });
    variables["nodepool"] =
        facts.entries().filter(|(_, it)| !it.is_blank()).map(|(key, it)| (key, it.clone())).collect();
}

async fn own_nodes(flags: &Flags) -> Result<Vec<Handle>> {
    let mut own = Vec::new();
    for handle in Fleet::open(flags, None).await?.list(LEASED).await?.handles {
        if matches!(handle.node.state(), State::InUse | State::Hold) && handle.is_callers().await? {
            own.push(handle);
        }
    }
    Ok(own)
}
