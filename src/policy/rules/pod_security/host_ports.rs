//! `ports[*].hostPort` of a container: unset or 0.

use crate::policy::rules::{Violations, Workload};
use crate::raw::Json;

pub fn check(workload: &Workload, found: &mut Violations) {
    // On the host's network, the API server makes every container port a host port.
    let implied = workload.spec()["hostNetwork"] == true;
    for container in workload.containers() {
        for (index, port) in container.value["ports"].items().iter().enumerate() {
            let stated = port["hostPort"].as_i64().filter(|number| *number != 0);
            if let Some(number) = stated.or(port["containerPort"].as_i64().filter(|_| implied)) {
                let message = format!("the host port {number} is not allowed; use a Service");
                found.unless_granted(&number.to_string(), format!("{container}.ports[{index}].hostPort"), message);
            }
        }
    }
}
