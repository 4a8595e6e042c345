//! The DataVolumes that CDI fills for a VM: where they come from, what they need, and what is wrong with one.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use wildmatch::WildMatch;

use crate::kind::pod::explain;
use crate::raw::{Json, Meta};

/// The fields of a DataVolume's spec that name something to clone.
const CLONE_SOURCES: [&str; 3] = ["/spec/sourceRef", "/spec/source/snapshot", "/spec/source/pvc"];
/// The names by which Docker Hub appears in pull secrets.
const DOCKER_HUB: [&str; 3] = ["index.docker.io/v1", "index.docker.io", "registry-1.docker.io"];

/// The names of the DataVolumes that a VM attaches.
pub fn names(vm: &Value) -> impl Iterator<Item = &str> {
    let volumes = vm["spec"]["template"]["spec"]["volumes"].items();
    volumes.iter().filter_map(|volume| volume["dataVolume"]["name"].some_text())
}

/// Puts `namespace` on a DataVolume's clone source, if that has none.
pub fn default_source(volume: &mut Value, namespace: &str) {
    for field in CLONE_SOURCES {
        if let Some(source) = volume.pointer_mut(field).filter(|it| it.is_object() && it["namespace"].is_blank()) {
            source["namespace"] = namespace.into();
        }
    }
}

/// Whether one of a VM's own DataVolumes clones something in `namespace`.
pub fn clones_from(vm: &Value, namespace: &str) -> bool {
    let volumes = vm["spec"]["dataVolumeTemplates"].items().iter();
    let mut sources = volumes.flat_map(|volume| CLONE_SOURCES.iter().filter_map(|field| volume.pointer(field)));
    sources.any(|source| source["namespace"] == namespace)
}

/// Why CDI cannot fill a DataVolume, if it cannot. Its VM shows no more than that it waits, or that there is an error.
pub fn problem(volume: &Value) -> Option<String> {
    let name = volume.name();
    volume["status"]["conditions"].items().iter().filter(|it| it["status"] == "False").find_map(|condition| {
        let way_out = match (condition["type"].text(), condition["reason"].text()) {
            ("Bound", "ErrClaimNotValid") => "; check the disk's storageClass, and give it an accessMode",
            ("Running", "Error" | "ImagePullFailed") => "",
            _ => return None,
        };
        Some(format!("the disk {name} cannot be made: {}{way_out}", explain(condition)))
    })
}

/// The image that a DataVolume imports, if it expects a login from us: a Secret of the volume's own name.
pub fn wants_login(volume: &Value) -> Option<&str> {
    let registry = &volume["spec"]["source"]["registry"];
    registry["url"].text().strip_prefix("docker://").filter(|_| registry["secretRef"] == volume["metadata"]["name"])
}

/// A pull secret's login for `image`, as the entries that CDI reads, which cannot read a pull secret itself. They are
/// empty if it has none, and CDI then pulls as nobody, as a kubelet would.
pub fn login(pull_secret: &Value, image: &str) -> Value {
    let decode = |text: &Value| String::from_utf8(BASE64_STANDARD.decode(text.as_str()?).ok()?).ok();
    let file = |key: &str| serde_json::from_str::<Value>(&decode(&pull_secret["data"][key])?).ok();
    let logins = file(".dockerconfigjson").map(|config| config["auths"].clone()).or_else(|| file(".dockercfg"));
    let logins = logins.unwrap_or_default();
    let best = logins.entries().filter(|(scope, _)| covers(scope, image)).max_by_key(|(scope, _)| scope.len());
    let entry = best.map_or(&Value::Null, |(_, entry)| entry);
    let joined = decode(&entry["auth"]).unwrap_or_default();
    let (user, password) = joined.split_once(':').unwrap_or((entry["username"].text(), entry["password"].text()));
    json!({"accessKeyId": user, "secretKey": password})
}

/// Whether a pull secret's entry, which is a registry with an optional scheme and path, is for `image`.
fn covers(scope: &str, image: &str) -> bool {
    let scope = scope.split_once("://").map_or(scope, |(_, rest)| rest).trim_end_matches('/');
    let scope = if DOCKER_HUB.contains(&scope) { "docker.io" } else { scope };
    let (wanted_host, wanted_path) = scope.split_once('/').unwrap_or((scope, ""));
    let named = image.split_once('/').filter(|(first, _)| first.contains(['.', ':']) || *first == "localhost");
    let (host, path) = named.unwrap_or(("docker.io", image));
    WildMatch::new(wanted_host).matches(host) && (path.starts_with(wanted_path) || ["v1", "v2"].contains(&wanted_path))
}
