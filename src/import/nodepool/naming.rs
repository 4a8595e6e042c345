//! Names for imported pools. Nodepool's are unique only within a provider, and are often `main` or `default`.

use std::collections::HashMap;

use super::driver::Driver;
use crate::import::entry::Entry;
use crate::raw::Json;
use crate::values::names::{self, MAX_LABEL};

/// Keeps a pool's namespace clear of those that exist, and of the reserved `kube-` and `openshift-`.
const NAMESPACE_PREFIX: &str = "nodepool-";
/// Enough hex digits to tell apart the few names of one site that clash.
const SUFFIX: usize = 6;
const LONGEST: usize = MAX_LABEL - NAMESPACE_PREFIX.len();

/// Counts every pool of the files, picked or not, so that `--provider` changes no name.
pub struct Names<'a>(HashMap<String, Vec<(&'a str, &'a str)>>);

impl<'a> Names<'a> {
    pub fn assign(providers: &[(&'a str, Entry<'a>)]) -> Self {
        let mut claims = HashMap::<_, Vec<_>>::new();
        for (provider, entry) in providers.iter().filter(|(_, e)| e.value["driver"].text().parse::<Driver>().is_ok()) {
            for pool in entry.value["pools"].items().iter().map(|pool| pool["name"].text()) {
                claims.entry(plain(provider, pool)).or_default().push((*provider, pool));
            }
        }
        Self(claims)
    }

    /// `PROVIDER-POOL`, with a digest after it if another pool would have the same.
    pub fn of(&self, provider: &str, pool: &str) -> String {
        let name = plain(provider, pool);
        let clashes = self.0.get(&name).is_some_and(|claims| claims.iter().any(|claim| *claim != (provider, pool)));
        if clashes { with_digest(&name, &format!("{provider}\n{pool}")) } else { name }
    }
}

fn plain(provider: &str, pool: &str) -> String {
    names::dns_safe(&format!("{}-{}", names::dns_safe(provider, LONGEST / 2), names::dns_safe(pool, LONGEST)), LONGEST)
}

fn with_digest(name: &str, original: &str) -> String {
    format!("{}-{}", names::dns_safe(name, LONGEST - SUFFIX - 1), &names::digest(original)[..SUFFIX])
}

pub fn namespace(pool: &str) -> String {
    format!("{NAMESPACE_PREFIX}{pool}")
}

/// `KIND-NAME`, for a quota, with a digest after it if the name had to be changed.
pub fn quota(kind: &str, name: &str) -> String {
    let wanted = format!("{kind}-{name}");
    if names::is_dns_label(&wanted) { wanted } else { with_digest(&wanted, name) }
}
