//! A kubeadm cluster in a sandbox: [`Recipe`] makes its members, and [`tend`] decides which there should be.

mod recipe;
mod tend;

use std::{net::Ipv4Addr, ops::RangeInclusive};

pub use recipe::{Recipe, bootstrap_secret, token_from};
pub use tend::{Progress, Seen, Tending, tend};

/// The name of the control plane's VM and Node.
pub const CONTROL_PLANE: &str = "control-plane";
/// Where the control plane serves its API.
pub const API_PORT: u16 = 6443;
/// Where a member tells the keeper how far it has come. `member.sh` has the number too.
pub const PROGRESS_PORT: u16 = 6445;

impl crate::api::ClusterLabel {
    /// Why the label's ranges cannot be used, if `address`, which is one of the host cluster's, lies in either.
    pub fn clash(&self, address: &str) -> Option<String> {
        let address: Ipv4Addr = address.parse().ok()?;
        [("podCidr", self.pod_range()), ("serviceCidr", self.service_range())].into_iter().find_map(|(field, range)| {
            addresses(range)?.contains(&address).then(|| {
                format!("{field} {range} holds {address}, an address of the host cluster; choose another range")
            })
        })
    }
}

/// The addresses of an IPv4 network that is large enough for kubeadm, and not too large.
pub fn addresses(cidr: &str) -> Option<RangeInclusive<Ipv4Addr>> {
    let (address, bits) = cidr.split_once('/')?;
    let (first, bits) =
        (address.parse::<Ipv4Addr>().ok()?, bits.parse::<u32>().ok().filter(|bits| (12..=23).contains(bits))?);
    let hosts = u32::MAX >> bits;
    (first.to_bits() & hosts == 0).then(|| first..=Ipv4Addr::from_bits(first.to_bits() | hosts))
}
