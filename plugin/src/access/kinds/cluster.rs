//! A cluster is entered by its own API, and each member as a VM.

use anyhow::{Context, Result, ensure};

use super::{Api, Entrance, Handle, Identity, Login, Port, Url, members, vm};

const API: Api = Api { port: Some(6443), probe: |_| Url::of("v1", "Node", None) };
pub const ENTRANCE: Entrance =
    Entrance { login: Login::Ssh, log: None, port, identity: Identity::Stored, api: Some(API), has_members: true };

/// A member goes by its name or its number.
fn port(handle: &Handle, member: Option<&str>, port: u16) -> Result<Port> {
    let (id, wanted) = (&handle.node.id, member.unwrap_or("0"));
    let names: Vec<_> = members(&handle.node).into_iter().flatten().map(|member| member.name.as_str()).collect();
    ensure!(!names.is_empty(), "{id} has no members yet; see `kubectl nodepool describe {id}`");
    let found = names.iter().find(|name| **name == wanted).or_else(|| names.get(wanted.parse::<usize>().ok()?));
    let name = found.with_context(|| format!("{id} has no member {wanted:?}; it has {}", names.join(", ")))?;
    Ok(vm::port_of(handle, name, port))
}
