//! The variables of a job: `--env`, `--secret`, and those that name its nodes.

use std::{env, fs::File, io::Read};

use anyhow::{Context, Result, bail, ensure};

use super::job::NODE_VARIABLE;
use crate::access::is_exportable;
use crate::nodes::Handle;

/// Linux starts no program with a longer variable, counting its name.
const MAX_BYTES: usize = (128 << 10) - 2;

/// Parses `--env`.
pub fn variable(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value.to_owned())));
    if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
        return Err("a variable's name starts with a letter or an underscore".into());
    }
    let value = value.or_else(|| env::var(name).ok());
    Ok((name.to_owned(), value.ok_or(format!("{name} is not set here; write NAME=VALUE"))?))
}

/// Reads a `--secret`. It is no parser of clap's, whose errors repeat what was typed.
pub fn secret(text: &str) -> Result<(String, String)> {
    let (name, source) = text.split_once('=').map_or((text, None), |(name, source)| (name, Some(source)));
    ensure!(
        is_exportable(name),
        "--secret takes NAME or NAME=@FILE, with a name of letters, digits and underscores that no shell reserves"
    );
    let mut value = String::new();
    match source.map(|source| source.strip_prefix('@')) {
        None => {
            value = env::var(name).ok().with_context(|| format!("--secret {name} is not set here, or is not text"))?;
        }
        Some(Some(path)) => {
            let read = File::open(path).and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_string(&mut value));
            read.with_context(|| format!("cannot read --secret {name} from its file"))?;
        }
        Some(None) => bail!(
            "--secret {name} takes no value, which others could see on the command line; export it, or write {name}=@FILE"
        ),
    }
    ensure!(!value.contains('\0'), "--secret {name} has a NUL byte, which no variable can hold; copy it in as a file");
    ensure!(name.len() + value.len() <= MAX_BYTES, "--secret {name} is over 128 KiB; copy it in as a file");
    Ok((name.to_owned(), value))
}

/// `my-db` is `NODEPOOL_MY_DB`.
pub fn prefix(name: &str) -> String {
    format!("NODEPOOL_{}", name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

/// The variables that name a job's node and its neighbours.
pub fn of_nodes<'a>(main: &Handle, neighbours: impl Iterator<Item = (&'a str, &'a Handle)>) -> Vec<(String, String)> {
    let mut variables = vec![(NODE_VARIABLE.into(), main.node.id.clone())];
    for (name, Handle { node, .. }) in neighbours {
        variables.push((prefix(name) + "_ID", node.id.clone()));
        variables.extend(node.address.as_deref().map(|address| (prefix(name) + "_HOST", host_of(address).into())));
    }
    variables
}

/// The host of an IP address, a `host:port` or a URL.
fn host_of(address: &str) -> &str {
    let address = address.trim_start_matches("https://");
    match address.rsplit_once(':') {
        Some((host, _)) if address.parse::<std::net::IpAddr>().is_err() => host.trim_matches(['[', ']']),
        _ => address,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_address_of_any_kind_gives_its_host() {
        let addresses = ["10.0.0.1", "fd00::1", "vm.example.com:22", "[fd00::1]:22", "https://10.0.0.1:6443"];
        assert_eq!(addresses.map(super::host_of), ["10.0.0.1", "fd00::1", "vm.example.com", "fd00::1", "10.0.0.1"]);
    }
}
