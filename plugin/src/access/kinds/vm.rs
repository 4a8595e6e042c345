//! A VM is entered by SSH, through KubeVirt's port-forward.

use anyhow::{Result, ensure};

use super::{Entrance, Handle, Identity, Login, Port, Url};

pub const ENTRANCE: Entrance =
    Entrance { login: Login::Ssh, log: None, port, identity: Identity::OnDemand, api: None, has_members: false };

fn port(handle: &Handle, member: Option<&str>, port: u16) -> Result<Port> {
    ensure!(member.is_none(), "{} is not a cluster, and has no members; leave out --member", handle.node.id);
    Ok(port_of(handle, &handle.node.id, port))
}

/// A port of the VM of this name in the node's namespace.
pub fn port_of(handle: &Handle, name: &str, port: u16) -> Port {
    let all = Url::of("subresources.kubevirt.io/v1", "VirtualMachineInstance", Some(&handle.node.work_namespace()));
    let url = all.join(name).join("portforward").join(&port.to_string()).join("tcp");
    Port { cluster: handle.cluster().clone(), url, is_kubelet: false }
}
