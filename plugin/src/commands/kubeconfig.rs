use anyhow::{Result, ensure};
use nodepool::values::Span;

use crate::access::{
    credentials::{self, Credentials},
    entrance,
};
use crate::cluster::Flags;
use crate::console;
use crate::nodes::find_all;
use crate::output;

/// Print a kubeconfig that reaches these nodes and nothing else
///
/// Each node is a context, named by its ID. Its token stops working when the node is released.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nodepool kubeconfig scratch-x7k2p9qd > scratch.yaml

  # A cluster, from a machine that cannot reach its Service
  kubectl nodepool port-forward k8s-b4n8w2zt 16443:6443 &
  kubectl nodepool kubeconfig k8s-b4n8w2zt --local-port 16443 > k8s.yaml")]
pub struct Args {
    /// The nodes
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
    /// How long the tokens last; 10m at least. Default: to the end of the lease
    #[arg(long, value_name = "DURATION")]
    duration: Option<Span>,
    /// For a cluster: reach its API at this port of 127.0.0.1, where `port-forward` listens
    #[arg(long, value_name = "PORT")]
    local_port: Option<u16>,
    /// `json` prints Zuul Nodepool's connection record instead; for several nodes, as `items`
    #[arg(short, long, default_value = "yaml", value_parser = ["yaml", "json"])]
    output: String,
}

impl Args {
    pub async fn run(mut self, flags: &Flags) -> Result<()> {
        let mut seen = std::collections::HashSet::new();
        self.ids.retain(|id| seen.insert(id.clone()));
        let mut all = Vec::new();
        for mut handle in find_all(flags, &self.ids).await? {
            let serves_api = entrance(&handle.node).api.as_ref().is_some_and(|api| api.port.is_some());
            let is_one_cluster = serves_api && self.ids.len() == 1;
            ensure!(is_one_cluster || self.local_port.is_none(), "--local-port is for one cluster node; leave it out");
            all.push(Credentials::issue(&mut handle, self.duration).await?.through(self.local_port));
        }
        if self.output == "json" {
            return output::one_or_items(&all.iter().map(Credentials::record).collect::<Vec<_>>(), "json");
        }
        console::print(credentials::kubeconfig(&all))
    }
}
