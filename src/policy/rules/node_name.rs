//! `spec.nodeName` must be empty: a pod that skips the scheduler would skip its gate too.

use crate::policy::rules::{Violations, Workload};
use crate::raw::Json;

pub fn check(workload: &Workload, found: &mut Violations) {
    if !workload.spec()["nodeName"].is_blank() {
        found.deny("spec.nodeName", "a pod may not bypass the scheduler; use a nodeSelector on kubernetes.io/hostname");
    }
}
