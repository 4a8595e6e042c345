//! A VM's memory, requests and limits must be quantities that can be charged. KubeVirt stores them as they were written.

use crate::policy::rules::{Violations, Workload};
use crate::raw::Json;
use crate::values::Quantity;

pub fn check(workload: &Workload, found: &mut Violations) {
    let domain = &workload.instance()["domain"];
    let sides = ["requests", "limits"].into_iter().flat_map(|side| {
        domain["resources"][side]
            .entries()
            .map(move |(resource, amount)| (format!("resources.{side}.{resource}"), amount))
    });
    for (path, amount) in sides.chain([("memory.guest".into(), &domain["memory"]["guest"])]) {
        let message = match Quantity::from_json(amount) {
            Err(error) if !amount.is_null() => error.to_string(),
            Ok(amount) if amount < Quantity::ZERO => "must not be negative".into(),
            _ => continue,
        };
        found.deny(format!("spec.template.spec.domain.{path}"), message);
    }
}
