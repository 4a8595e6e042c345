//! When each tenant of a fair pool was last let in, for as long as this keeper lasts. It only breaks ties.

use std::collections::HashMap;

use jiff::Timestamp;

use crate::api::Sharing;
use crate::node::{Node, Tenure};
use crate::policy::{Catalog, Tenant, tenant::TenantId};

/// Delegates can make tenants up, so past this many the older half is forgotten.
const MOST: usize = 4096;

/// By pool and tenant.
#[derive(Debug, Default)]
pub struct Turns(HashMap<(String, String), Timestamp>);

fn key(pool: &str, tenant: TenantId) -> (String, String) {
    let tenant = match tenant {
        TenantId::Team(name) => format!("team/{name}"),
        TenantId::User(name) => format!("user/{name}"),
        TenantId::Nobody => String::new(),
    };
    (pool.to_owned(), tenant)
}

impl Turns {
    /// Notes a node's start, if it has had one.
    pub fn note(&mut self, catalog: &Catalog, node: &Node) {
        let pool = catalog.pool_in(&node.namespace).map(|it| &it.pool).filter(|it| it.spec.sharing == Sharing::Fair);
        let Some((pool, started)) = pool.zip(node.started.filter(|_| node.tenure != Tenure::Warm)) else { return };
        let last = self.0.entry(key(pool.name(), Tenant::of(catalog, pool, node).id)).or_default();
        *last = started.max(*last);
        if self.0.len() > MOST {
            let mut times: Vec<_> = self.0.values().copied().collect();
            let median = *times.select_nth_unstable(MOST / 2).1;
            self.0.retain(|_, last| *last > median);
        }
    }

    /// Long ago, if it is not known.
    pub fn last(&self, pool: &str, tenant: TenantId) -> Timestamp {
        self.0.get(&key(pool, tenant)).copied().unwrap_or_default()
    }
}
