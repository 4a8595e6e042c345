//! A pod is entered through the kubelet, whether or not it has a namespace of its own.

use anyhow::{Result, ensure};
use nodepool::kind::pod;
use nodepool::raw::Json;

use super::{Container, Entrance, Handle, Identity, Login, Port, Url};

pub const PLAIN: Entrance = with(Identity::OnDemand);
pub const ISOLATED: Entrance = with(Identity::Sandbox);

const fn with(identity: Identity) -> Entrance {
    Entrance { login: Login::Exec(container), log: Some(log), port, identity, api: None, has_members: false }
}

fn container(handle: &Handle, member: Option<&str>) -> Result<Container> {
    ensure!(member.is_none(), "{} is a pod, and only a cluster has members; leave out --member", handle.node.id);
    Ok(Container { cluster: handle.cluster().clone(), pod: handle.pod_url(), name: main_container(handle) })
}

/// The container that commands run in. `None` for a sandbox's pod whose label has gone.
fn main_container(handle: &Handle) -> Option<String> {
    let of_label = || {
        let label = handle.label()?;
        let spec = pod::template::spec(&label.name, label.pod.as_ref()?, handle.pool().spec.pod_security);
        spec["containers"][0]["name"].some_text().map(str::to_owned)
    };
    let containers = &handle.object["spec"]["containers"];
    let own = pod::main_container(&handle.object).and_then(|at| containers[at]["name"].some_text());
    own.map(str::to_owned).or_else(of_label)
}

fn log(handle: &Handle, container: Option<String>) -> Url {
    handle.pod_url().join("log").with("container", container.or_else(|| main_container(handle)).unwrap_or_default())
}

#[expect(clippy::unnecessary_wraps, reason = "other types can refuse")]
fn port(handle: &Handle, _: Option<&str>, port: u16) -> Result<Port> {
    let url = handle.pod_url().join("portforward").with("ports", port);
    Ok(Port { cluster: handle.cluster().clone(), url, is_kubelet: true })
}
