//! Which Secrets, ServiceAccounts and claims of a pool's namespace belong to the users of a label.

use std::collections::{BTreeMap, BTreeSet};

use super::Offer;
use crate::api::{Kind, Pool};
use crate::policy::references::{self, Sort};
use crate::raw::Json;

/// What only labels with `users` of their own name, and the names of those labels.
#[derive(Clone, Debug, Default)]
pub struct Owners(BTreeMap<Sort, BTreeMap<String, Vec<String>>>);

impl Owners {
    pub fn new(pool: &Pool, offers: &BTreeMap<String, Offer>) -> Self {
        let mut naming = BTreeMap::<_, BTreeSet<_>>::new();
        for (label, offer) in offers {
            for reference in named_by(pool, offer) {
                naming.entry(reference).or_default().insert(label);
            }
        }
        // Whoever may read a Secret may pull with it. To pull with it is not to read it, if any label reads it.
        let secrets = naming.keys().filter(|(sort, _)| matches!(sort, Sort::Secret | Sort::PullSecret));
        for name in secrets.map(|(_, name)| *name).collect::<BTreeSet<_>>() {
            let readers = naming.get(&(Sort::Secret, name)).cloned().unwrap_or_default();
            let pullers = naming.entry((Sort::PullSecret, name)).or_default();
            pullers.extend(readers);
            let pullers = pullers.clone();
            naming.entry((Sort::Secret, name)).or_insert(pullers);
        }
        let mut owners = Self::default();
        for ((sort, name), labels) in naming {
            if labels.iter().all(|label| !offers[*label].label.users.is_empty()) {
                owners.0.entry(sort).or_default().insert(name.to_owned(), labels.into_iter().cloned().collect());
            }
        }
        owners
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The labels whose users alone may name it. None, if it is nobody's.
    pub fn of(&self, sort: Sort, name: &str) -> &[String] {
        self.0.get(&sort).and_then(|names| names.get(name)).map_or(&[], Vec::as_slice)
    }
}

fn named_by<'a>(pool: &Pool, offer: &'a Offer) -> Vec<(Sort, &'a str)> {
    let label = &offer.label;
    // The holder of a namespace can read its copies.
    let copied = label.namespace.iter().flat_map(|namespace| &namespace.image_pull_secrets);
    let mut named: Vec<_> = copied.map(|secret| (Sort::Secret, secret.name.as_str())).collect();
    // A VM may use it for nothing but imports, which name a login of the node's own.
    let members = label.cluster.iter().flat_map(|cluster| [&cluster.control_plane, &cluster.workers.vm]);
    let for_vms = label.vm.iter().chain(members).filter_map(|vm| vm.image_pull_secret.as_deref());
    named.extend(for_vms.map(|name| (Sort::PullSecret, name)));
    for sample in &offer.samples {
        // What runs in a sandbox takes pull secrets and clones from the pool's namespace, and the rest from its own.
        let clones = sample["spec"]["dataVolumeTemplates"].items();
        let is_the_pools = |sort, name: &str| {
            label.node_type().kind() != Kind::Sandbox
                || sort == Sort::PullSecret
                || (sort == Sort::VolumeClaim && clones.iter().any(|it| it["spec"]["source"]["pvc"]["name"] == name))
        };
        references::visit(&sample["spec"], pool.namespace(), &mut |sort, name, _| {
            if is_the_pools(sort, name) && !Kind::ALL.iter().any(|kind| name.starts_with(kind.dependent_prefix())) {
                named.push((sort, name));
            }
        });
    }
    named
}
