use std::net::IpAddr;

use anyhow::{Result, bail};

use crate::access::tunnel::{self, Port};
use crate::cluster::Flags;
use crate::console;
use crate::nodes::{Target, find};
use crate::stdio;

/// Forward local ports to a node's, through the API server
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nodepool port-forward postgres-x7k2p9qd 5432

  # Local port 8080 to port 80, and any free port to 443
  kubectl nodepool port-forward web-b4n8w2zt 8080:80 :443")]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The ports; an empty LOCAL takes any that is free
    #[arg(required = true, value_name = "[LOCAL:]REMOTE", value_parser = ports)]
    ports: Vec<(u16, u16)>,
    /// The local address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    address: IpAddr,
    /// Connect stdin and stdout to the one port, as ssh's ProxyCommand wants
    #[arg(long)]
    stdio: bool,
}

fn ports(text: &str) -> Result<(u16, u16), &'static str> {
    let (local, remote) = text.split_once(':').unwrap_or((text, text));
    let local = if local.is_empty() { Some(0) } else { local.parse().ok() };
    local
        .zip(remote.parse().ok().filter(|port| *port != 0))
        .ok_or("write it as 80, 8080:80 or :80, with ports up to 65535")
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let mut handle = find(flags, &self.target.id).await?;
        let port = |remote| Port::of(&handle, self.target.member.as_deref(), remote);
        if self.stdio {
            let [(_, remote)] = self.ports[..] else { bail!("--stdio carries one connection; give one port") };
            let (port, input) = (port(remote)?, stdio::Input::default());
            return stdio::with_output(async |output, _| port.carry(input, output).await)
                .await
                .map_err(console::write_failure)?;
        }
        let mut tunnels = Vec::new();
        for (local, remote) in self.ports {
            let port = port(remote)?;
            port.ensure_allowed().await?;
            let tunnel = port.listen((self.address, local).into(), tunnel::warn).await?;
            console::line(format!("Forwarding from {} -> {remote}", tunnel.address))?;
            tunnels.push(tunnel);
        }
        // Those whom a node is held for may not watch it, and forward until they stop this themselves.
        if handle.watch_while(|node| Ok((!node.deleting).then(String::new))).await.is_err() {
            std::future::pending::<()>().await;
        }
        bail!("{} has been released", self.target.id)
    }
}
