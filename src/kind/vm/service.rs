//! The Service in front of a VM's SSH server or a cluster's API, and where it answers.

use serde_json::{Value, json};

use crate::api::{ServiceType, VmService};
use crate::raw::Json;
use crate::values::names;

/// The name of a node's Service: that of its other dependents, unless that is too long for a Service.
pub fn name(dependent: &str) -> String {
    names::label_unique(dependent)
}

/// `selector` picks the launcher pod, and `target` is the guest's port.
pub fn object(settings: &VmService, mut metadata: Value, selector: &Value, target: u16) -> Value {
    metadata["name"] = name(metadata["name"].text()).into();
    metadata["annotations"] = json!(settings.annotations);
    let port = json!({"port": settings.port.unwrap_or(target), "targetPort": target});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"type": settings.r#type, "selector": selector, "ports": [port]}})
}

/// Every name and address by which the Service is reached, the most public first. `None` until a load balancer has one.
pub fn hosts<'a>(settings: &'a VmService, service: &'a Value, machine: Option<&'a str>) -> Option<Vec<&'a str>> {
    let ingress = service["status"]["loadBalancer"]["ingress"].items();
    let balancer = ingress.iter().flat_map(|entry| [&entry["ip"], &entry["hostname"]]).filter_map(Json::some_text);
    if settings.r#type == ServiceType::LoadBalancer && ingress.is_empty() {
        return None;
    }
    let machine = machine.filter(|_| settings.r#type == ServiceType::NodePort);
    Some(
        settings
            .host
            .as_deref()
            .into_iter()
            .chain(balancer)
            .chain(machine)
            .chain(service["spec"]["clusterIP"].some_text())
            .collect(),
    )
}

/// `host:port`. `machine` is the address of a Kubernetes node, for a NodePort with no host name.
pub fn address(settings: &VmService, service: &Value, machine: Option<&str>) -> Option<String> {
    let host = *hosts(settings, service, machine)?.first()?;
    let by_node = settings.r#type == ServiceType::NodePort && service["spec"]["clusterIP"] != host;
    Some(join(host, service["spec"]["ports"][0][if by_node { "nodePort" } else { "port" }].as_u64()?))
}

/// `host:port`, with brackets round an IPv6 address.
pub fn join(host: &str, port: u64) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}
