//! Kubernetes' own sum of a pod's resources.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::raw::Json;
use crate::values::{Amounts, Quantity};

/// What the pod takes from a limit: its requests, or what it still has if it is being shrunk.
pub fn charge(pod: &Value) -> Amounts {
    let status = &pod["status"];
    let statuses = status["containerStatuses"].items().iter().chain(status["initContainerStatuses"].items());
    let statuses: BTreeMap<_, _> = statuses.map(|status| (status["name"].text(), status)).collect();
    let containers = total(&pod["spec"], |container| {
        let mut amounts = requested(container);
        if let Some(status) = statuses.get(container["name"].text()) {
            amounts.raise_to(&Amounts::from_json(&status["allocatedResources"]));
            amounts.raise_to(&Amounts::from_json(&status["resources"]["requests"]));
        }
        amounts
    });
    whole_pod(&pod["spec"], &containers)
}

/// The sum of a pod spec's requests.
pub fn requests(spec: &Value) -> Amounts {
    whole_pod(spec, &total(spec, requested))
}

/// The sum of a pod spec's limits.
pub fn limits(spec: &Value) -> Amounts {
    let limited = |owner: &Value| stored(&owner["resources"]["limits"]);
    limited(spec).or(&total(spec, limited))
}

/// A limit with no request is the request, once the API server has applied its defaults.
fn requested(owner: &Value) -> Amounts {
    stored(&owner["resources"]["requests"]).or(&stored(&owner["resources"]["limits"]))
}

fn stored(list: &Value) -> Amounts {
    let mut amounts = Amounts::from_json(list);
    for amount in amounts.0.values_mut() {
        *amount = amount.ceil_to_milli().max(Quantity::ZERO);
    }
    amounts
}

/// Pod-level requests replace the containers' sum. A pod-level limit stands in only where containers request nothing.
fn whole_pod(spec: &Value, containers: &Amounts) -> Amounts {
    let own = &spec["resources"];
    let mut amounts = stored(&own["requests"]).or(containers).or(&stored(&own["limits"]));
    amounts.add(&stored(&spec["overhead"]));
    amounts
}

fn total(spec: &Value, of_container: impl Fn(&Value) -> Amounts) -> Amounts {
    // Sidecars run from their turn on; any other init container runs alone with the sidecars before it.
    let (mut running, mut peak) = (Amounts::default(), Amounts::default());
    for container in spec["initContainers"].items() {
        let mut amounts = of_container(container);
        if container["restartPolicy"] == "Always" {
            running.add(&amounts);
        } else {
            amounts.0.iter_mut().for_each(|(resource, amount)| *amount = *amount + running.of(resource));
            peak.raise_to(&amounts);
        }
    }
    for container in spec["containers"].items() {
        running.add(&of_container(container));
    }
    running.raise_to(&peak);
    running
}
