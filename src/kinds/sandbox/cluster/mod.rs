//! A kubeadm cluster in a sandbox: [`Recipe`] makes its members, and [`tend`] decides which there should be.

mod recipe;
mod tend;

pub use recipe::{Recipe, bootstrap_secret, token_from};
pub use tend::{Progress, Seen, Tending, tend};

pub const CONTROL_PLANE: &str = "control-plane";
pub const API_PORT: u16 = 6443;
/// Where a member tells the keeper how far it has come. `member.sh` has the number too.
pub const PROGRESS_PORT: u16 = 6445;

impl crate::api::ClusterLabel {
    /// Why the label's ranges cannot be used, if `address`, which is one of the host cluster's, lies in either.
    pub fn clash(&self, address: &str) -> Option<String> {
        let bits = address.parse::<std::net::Ipv4Addr>().ok()?.to_bits();
        [("podCidr", self.pod_range()), ("serviceCidr", self.service_range())].into_iter().find_map(|(field, range)| {
            let (first, length) = range.split_once('/')?;
            let differing = first.parse::<std::net::Ipv4Addr>().ok()?.to_bits() ^ bits;
            (differing.leading_zeros() >= length.parse().ok()?).then(|| {
                format!("{field} {range} holds {address}, an address of the host cluster; choose another range")
            })
        })
    }
}
