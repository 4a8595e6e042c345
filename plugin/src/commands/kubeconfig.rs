use anyhow::{Result, ensure};
use nodepool::{Span, kinds::NodeType};
use serde_json::json;

use crate::{
    access::credentials::{self, Credentials},
    cluster::Flags,
    console,
    nodes::find_all,
    output,
};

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
            let is_one_cluster = handle.node.r#type == NodeType::Cluster && self.ids.len() == 1;
            ensure!(is_one_cluster || self.local_port.is_none(), "--local-port is for one cluster node; leave it out");
            let mut credentials = Credentials::issue(&mut handle, self.duration).await?;
            if let Some(port) = self.local_port {
                credentials.through_local_port(port);
            }
            all.push(credentials);
        }
        match (self.output.as_str(), &all[..]) {
            ("json", [only]) => output::document(&only.record(), "json"),
            ("json", _) => {
                output::document(&json!({"items": all.iter().map(Credentials::record).collect::<Vec<_>>()}), "json")
            }
            _ => console::print(credentials::kubeconfig(&all)),
        }
    }
}
