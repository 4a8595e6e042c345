//! Tells whether two stored pods are the same, once every webhook and admission plugin has had its say.

use serde_json::Value;

use super::inject::is_token;
use crate::raw::{Json, Meta, to_text};
use crate::values::names;

/// A shorter name could occur in the spec by chance. Every generated one is as long.
const DISTINCTIVE_NAME: usize = 10;

/// A digest of the spec, less what differs between any two pods: names, gates and the machine.
pub fn of(pod: &Value) -> String {
    let spec = &pod["spec"];
    let kept: Vec<_> = spec.entries().filter(|(key, _)| !["nodeName", "schedulingGates"].contains(key)).collect();
    // Injectors write the pod's name into their sidecars' variables.
    let own_name = Some(pod.name()).filter(|name| name.len() >= DISTINCTIVE_NAME);
    let tokens = spec["volumes"].items().iter().filter(|volume| is_token(volume)).map(|volume| volume["name"].text());
    names::digest(&own_name.into_iter().chain(tokens.take(1)).fold(to_text(&kept), |text, name| text.replace(name, "")))
}
