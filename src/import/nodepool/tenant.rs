//! `tenant-resource-limits`. Zuul told Nodepool each request's tenant; here a tenant is a set of users.

use super::{limits, naming, resources};
use crate::api::{PoolQuota, PoolQuotaSpec, Subject};
use crate::import::{
    Options,
    entry::{Entry, by_name},
    report::{Report, Severity},
    vet,
};
use crate::values::{
    Amounts,
    names::{self, suggestion},
};

const KEYS: [&str; 4] = ["tenant-name", "max-servers", "max-cores", "max-ram"];
const VOLUME_KEYS: [&str; 2] = ["max-volumes", "max-volume-gb"];

pub fn convert(items: Vec<Entry>, options: &Options, contexts: usize, report: &Report) -> Vec<PoolQuota> {
    let tenants = by_name(items, "tenant", "tenant-name");
    let limited = |(name, entry): &(&str, Entry)| {
        report.attempt(&format!("tenant {name:?}"), || {
            let users = options.tenants.get(*name).cloned().unwrap_or_else(|| {
                entry.note(format!("tenant {name:?} is taken to be the group of that name; see --tenant NAME=GROUP"));
                vec![Subject::group(name)]
            });
            if contexts > 1 {
                entry.note(format!("the limits of tenant {name:?} now hold in each cluster, not over all of them"));
            }
            let quota = quota(name, users, read_limits(entry));
            vet::quota(&quota, entry).map(|()| quota)
        })
    };
    let mut quotas: Vec<_> = tenants.iter().filter_map(limited).collect();
    for (name, users) in options.tenants.iter().filter(|(name, _)| tenants.iter().all(|(known, _)| known != name)) {
        let near = suggestion(name, tenants.iter().map(|(name, _)| *name));
        let message = format!("--tenant: {name:?} has no limits, so its quota only names it for dynamic labels{near}");
        report.general(Severity::Note, message);
        quotas.push(quota(name, users.clone(), Amounts::default()));
    }
    quotas
}

fn quota(name: &str, users: Vec<Subject>, limits: Amounts) -> PoolQuota {
    let spec = PoolQuotaSpec { users, limits, tenant_name: Some(name.to_owned()), ..PoolQuotaSpec::default() };
    PoolQuota::new(&naming::quota("tenant", name), spec)
}

fn read_limits(tenant: &Entry) -> Amounts {
    let fields = tenant.fields();
    fields.iter().for_each(Entry::check_variables);
    let mut limits = limits::common(tenant);
    for field in fields.iter().filter(|field| !KEYS.contains(&field.key)) {
        if VOLUME_KEYS.contains(&field.key) {
            field.dropped("these drivers make no cloud volumes");
            continue;
        }
        // Any key is a resource's name to Nodepool, so it passes a misspelt one in silence.
        if let Some(near) = names::nearest(field.key, KEYS).filter(|_| field.key.starts_with("max")) {
            field.mistake(format!("{:?} limits a resource of just that name; did you mean {near:?}?", field.key));
        }
        limits.0.extend(resources::counted(field.key, field));
    }
    limits
}
