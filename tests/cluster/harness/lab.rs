//! A test's claim on the lab.

use std::{
    env,
    sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
};

use serde_json::Value;

use super::Actor;

static INSTALL: RwLock<()> = RwLock::new(());

/// Take one, and only one, at the start of each test.
pub struct Lab {
    _shared: Option<RwLockReadGuard<'static, ()>>,
    _exclusive: Option<RwLockWriteGuard<'static, ()>>,
}

fn mode() -> String {
    env::var("NODEPOOL_LAB").expect("cluster tests run only in the lab: `tests/lab/lab run cargo test --test cluster`")
}

impl Lab {
    /// For a test that leaves other tests alone.
    pub fn shared() -> Self {
        mode();
        Self { _shared: Some(INSTALL.read().unwrap_or_else(PoisonError::into_inner)), _exclusive: None }
    }

    /// For a test that disturbs the whole install: no other runs meanwhile. It must leave the install working.
    pub fn exclusive() -> Self {
        mode();
        Self { _shared: None, _exclusive: Some(INSTALL.write().unwrap_or_else(PoisonError::into_inner)) }
    }

    pub fn has_containers() -> bool {
        mode() != "light"
    }

    pub fn has_guests() -> bool {
        Self::has_containers() && env::var_os("NODEPOOL_LAB_GUESTS").is_some()
    }

    /// The cluster's administrator.
    #[expect(clippy::unused_self, reason = "only a test that holds the lab may act on it")]
    pub fn admin(&self) -> Actor {
        Actor::admin()
    }

    /// An authenticated user with no rights but those of `groups`.
    #[expect(clippy::unused_self, reason = "only a test that holds the lab may act on it")]
    pub fn user(&self, name: &str, groups: &[&str]) -> Actor {
        groups.iter().fold(Actor::named(name), |actor, group| actor.in_group(group))
    }

    /// Applies an object as the administrator, until the result is dropped.
    #[track_caller]
    pub fn apply(&self, manifest: &Value) -> Applied {
        self.admin().apply(manifest).ok();
        Applied(manifest.clone())
    }
}

/// An object that is deleted on drop.
#[must_use = "the object is deleted when this is dropped"]
pub struct Applied(Value);

impl Drop for Applied {
    fn drop(&mut self) {
        Actor::admin().kubectl("delete --ignore-not-found --wait=false -f -").stdin(self.0.to_string()).outcome();
    }
}
