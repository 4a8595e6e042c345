//! A label of the `openshiftvms` driver, whose file holds a VirtualMachine and the Service in front of it.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::api::{Fragment, Label, ServiceType, VmLabel, VmService};
use crate::documents::{self, Dialect};
use crate::import::{Surroundings, entry::Entry};
use crate::raw::Json;

pub const KEYS: &[&str] = &["name", "type", "manifest_from_file", "manifest", "username"];
/// Where cloud-init looks for scripts to run once, which is also when it runs user data that is a script.
const SCRIPT_PATH: &str = "/var/lib/cloud/scripts/per-instance/user-data";

pub fn convert(mut label: Label, entry: &Entry, surroundings: &dyn Surroundings) -> Option<Label> {
    if let Some(kind) = entry.get("type").filter(|kind| kind.value != "vm") {
        return kind.refuse("type must be vm");
    }
    entry.get("manifest").inspect(|entry| entry.dropped("Nodepool never read it; see manifest_from_file"));
    let path = entry.require("manifest_from_file")?;
    let file = surroundings.file(&entry.location().file, path.text()?);
    let file = file.map_or_else(|cause| path.refuse(cause), Some)?;
    let parsed = documents::decode(&file.name, &file.bytes)
        .and_then(|text| documents::parse(&file.name, &text, Dialect::PyYaml));
    let documents = parsed.map_or_else(|error| path.refuse(error.to_string()), Some)?;

    let mut objects: Vec<_> = documents.iter().map(|document| Entry::root(document, entry.report)).collect();
    let mut take =
        |kind: &str| objects.iter().position(|object| object.value["kind"] == kind).map(|at| objects.remove(at));
    let machine = take("VirtualMachine").or_else(|| path.refuse(format!("{} holds no VirtualMachine", file.name)))?;
    let service = take("Service");
    for other in objects {
        other.note("this object is dropped: only one VirtualMachine and one Service are read");
    }
    if let Some(metadata) = machine.get("metadata") {
        (label.labels, label.annotations) = (metadata.texts_at("labels"), metadata.texts_at("annotations"));
    }
    let spec = machine.require("spec")?;
    let mut template = Value::from(spec.fragment()?);
    label.vm = Some(VmLabel {
        user: entry.text_at("username"),
        cloud_init: take_cloud_init(&spec, &mut template),
        service: service.as_ref().and_then(convert_service),
        template: template.as_object().cloned(),
        ..VmLabel::default()
    });
    Some(label)
}

/// Moves the user data out of the template, to be merged with the node's keys. Network data stays.
fn take_cloud_init(spec: &Entry, template: &mut Value) -> Option<Fragment> {
    let volumes = spec.require("template")?.require("spec")?.list("volumes");
    let (index, source) = volumes.iter().enumerate().find_map(|(index, volume)| {
        Some((index, volume.get("cloudInitNoCloud").or_else(|| volume.get("cloudInitConfigDrive"))?))
    })?;
    if let Some(Value::Object(kept)) = template.pointer_mut(&format!("/template/spec/volumes/{index}/{}", source.key)) {
        kept.retain(|key, _| !key.starts_with("userData"));
    }
    if let Some(secret) = source.get("secretRef").or_else(|| source.get("userDataSecretRef")) {
        return secret.refuse("user data in a Secret cannot be merged with the node's keys; put it in userData");
    }
    if let Some(plain) = source.get("userData") {
        return cloud_config(plain.text()?, &plain);
    }
    let encoded = source.get("userDataBase64")?;
    let bytes = STANDARD.decode(encoded.text()?.split_whitespace().collect::<String>());
    let text = bytes.ok().and_then(|bytes| String::from_utf8(bytes).ok());
    cloud_config(&text.or_else(|| encoded.refuse("userDataBase64 is not text in base64"))?, &encoded)
}

fn cloud_config(user_data: &str, origin: &Entry) -> Option<Fragment> {
    let config = if user_data.starts_with("#!") {
        origin.note(format!("this script is now written to {SCRIPT_PATH}, where cloud-init runs it"));
        json!({"write_files": [{"path": SCRIPT_PATH, "permissions": "0700", "content": user_data}]})
    } else if user_data.trim_start().starts_with("#cloud-config") {
        match documents::parse(origin.key, user_data, Dialect::PyYaml) {
            Ok(documents) => documents.into_iter().next()?.value,
            Err(error) => return origin.refuse(error.to_string()),
        }
    } else {
        return origin.refuse("user data must start with #cloud-config or #!");
    };
    config.as_object().cloned().or_else(|| origin.refuse("a cloud-config must be a map"))
}

fn convert_service(service: &Entry) -> Option<VmService> {
    let spec = service.require("spec")?;
    for field in spec.fields().iter().filter(|field| !["type", "ports", "selector"].contains(&field.key)) {
        field.dropped("a VM's Service has a type, a port and annotations");
    }
    let r#type = match spec.get("type") {
        None => ServiceType::default(),
        Some(entry) => serde_json::from_value(entry.value.clone())
            .ok()
            .or_else(|| entry.refuse("the Service's type must be ClusterIP, NodePort or LoadBalancer"))?,
    };
    let ports = spec.list("ports");
    for port in ports.iter().skip(1) {
        port.note("this port is dropped: the Service is for SSH; see `kubectl nodepool port-forward`");
    }
    let port = ports.first().and_then(|first| {
        let target = first.get("targetPort").or_else(|| first.get("port"))?;
        if target.value != 22 && target.value.text() != "ssh" {
            target.note("the Service now leads to the guest's port 22");
        }
        let port = first.require("port")?;
        port.integer()?.try_into().ok().or_else(|| port.refuse("port must be between 1 and 65535"))
    });
    let annotations = service.get("metadata").map(|metadata| metadata.texts_at("annotations")).unwrap_or_default();
    Some(VmService { r#type, port, annotations, host: None })
}
