//! What the files cannot say: who uses the pools, and what stands in for OpenStack's flavors and images.

use std::{collections::BTreeMap, str::FromStr};

use crate::api::Subject;
use crate::values::{Quantity, names};

/// How to import Zuul Nodepool's configuration.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The providers to import; all, if empty.
    pub providers: Vec<String>,
    /// Who may use the pools.
    pub users: Vec<Subject>,
    /// Who makes up each of Zuul's tenants.
    pub tenants: BTreeMap<String, Vec<Subject>>,
    pub senlin: SenlinOptions,
}

/// What a Senlin profile does not say.
#[derive(Clone, Debug, Default)]
pub struct SenlinOptions {
    /// By Nova flavor.
    pub flavors: BTreeMap<String, Flavor>,
    /// Container disks, by Glance image.
    pub images: BTreeMap<String, String>,
    /// Public keys, by Nova keypair.
    pub keys: BTreeMap<String, String>,
    /// Senlin is told a cluster's size when it makes one, so no profile holds it.
    pub workers: Option<u32>,
}

/// A VM's size: `CPUS:MEMORY`, or the name of a KubeVirt instancetype.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Flavor {
    Size { cpu: u32, memory: Quantity },
    Instancetype(String),
}

impl FromStr for Flavor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let flavor = match text.split_once(':') {
            Some((cpu, memory)) => {
                let cpu = cpu.parse().ok().filter(|cpu| *cpu > 0);
                // A bare 4096 would be that many bytes.
                let memory = memory.parse().ok().filter(|memory| *memory >= Quantity::whole(1 << 20));
                cpu.zip(memory).map(|(cpu, memory)| Self::Size { cpu, memory })
            }
            None => (text.starts_with(char::is_alphabetic) && text.split('.').all(names::is_dns_label))
                .then(|| Self::Instancetype(text.into())),
        };
        flavor.ok_or_else(|| format!("{text:?} is neither CPUS:MEMORY, such as 2:4Gi, nor an instancetype's name"))
    }
}

/// Reads `GROUP`, `group:GROUP`, `user:NAME` or `system:serviceaccount:NAMESPACE:NAME`.
pub fn subject(text: &str) -> Result<Subject, String> {
    let subject = match text.split_once(':') {
        Some(("user", name)) => Subject::user(name),
        Some(("group", name)) => Subject::group(name),
        _ if text.starts_with("system:serviceaccount:") => Subject::user(text),
        _ => Subject::group(text),
    };
    if subject.name.is_empty() { Err("the name is empty; write GROUP or user:NAME".into()) } else { Ok(subject) }
}
