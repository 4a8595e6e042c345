//! For which tenant a shared account acts: the one in our annotation, else the one in the pool's `tenantLabel`.

use serde_json::Value;

use super::{Context, TENANT};
use crate::api::User;
use crate::policy::{Tenant, Violation};
use crate::raw::{Json, keys};
use crate::values::names;

/// The tenant to stamp on a workload of `owner`'s. There is none if it is nobody's, or names the owner's own tenant.
pub fn tenant<'a>(context: &Context, owner: Option<&User>, object: &'a Value) -> Result<Option<&'a str>, Violation> {
    let pool = context.pool;
    let by_label = || pool.spec.tenant_label.as_deref().and_then(|key| Some(("labels", key, object.label(key)?)));
    let named = object.annotation(keys::TENANT).map(|name| ("annotations", keys::TENANT, name)).or_else(by_label);
    let Some((owner, (map, key, name))) = owner.zip(named.filter(|(.., name)| !name.is_empty())) else {
        return Ok(None);
    };
    let is_own = || {
        let owner = owner.clone().acting_for(None);
        let own = Tenant::of_user(context.catalog, pool, Some(&owner));
        own.name() == name || own.quota().is_some_and(|quota| quota.is_called(name))
    };
    let message = if names::is_tenant(name) && pool.delegates(name, owner) {
        return Ok(Some(name));
    } else if is_own() {
        return Ok(None);
    } else if names::is_tenant(name) {
        format!(
            "{:?} may not act for the tenant {name:?} in pool {:?}; leave the tenant out, or ask an admin to add both \
             to the pool's spec.delegates",
            owner.username,
            pool.name()
        )
    } else {
        "cannot name a tenant; use a PoolQuota's name, or at most 63 letters, digits, '-', '_' or '.'".into()
    };
    Err(Violation::new(TENANT, format!("metadata.{map}[{key}]"), message))
}
