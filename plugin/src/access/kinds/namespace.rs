//! A namespace has no machine, and is entered only by its kubeconfig.

use anyhow::{Result, bail};

use super::{Api, Entrance, Handle, Identity, Login, Port, Url};

const API: Api = Api { port: None, probe: |node| Url::core("Pod", &node.work_namespace()) };
pub const ENTRANCE: Entrance =
    Entrance { login: Login::None, log: None, port, identity: Identity::Sandbox, api: Some(API), has_members: false };

fn port(handle: &Handle, _: Option<&str>, _: u16) -> Result<Port> {
    bail!("{0} is a namespace, with no ports; use `kubectl nodepool kubeconfig {0}`", handle.node.id)
}
