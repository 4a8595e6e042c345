//! Images of containers, image volumes, container disks and imported disks must match the pool's `allowedImages`.

use crate::{
    json::Json,
    kinds::Kind,
    rules::{Report, Workload},
};

use serde_json::Value;
use wildmatch::WildMatch;

pub fn check(workload: &Workload, report: &mut Report) {
    let allowed = &workload.pool.spec.allowed_images;
    if allowed.is_empty() {
        return;
    }
    let mut judge = |path: String, image: &Value| {
        let Some(image) = image.some_text().map(|image| image.trim_start_matches("docker://")) else { return };
        if !allowed.iter().any(|pattern| matches(pattern, image)) {
            report.unless_granted(
                image,
                path,
                format_args!("the image {image:?} is not allowed; use one from {}", allowed.join(", ")),
            );
        }
    };
    if workload.kind == Kind::Pod {
        for container in workload.containers() {
            judge(format!("{container}.image"), &container.value["image"]);
        }
        for (index, volume) in workload.spec()["volumes"].items().iter().enumerate() {
            judge(format!("spec.volumes[{index}].image.reference"), &volume["image"]["reference"]);
        }
        return;
    }
    for (index, volume) in workload.instance()["volumes"].items().iter().enumerate() {
        judge(format!("spec.template.spec.volumes[{index}].containerDisk.image"), &volume["containerDisk"]["image"]);
    }
    let kernel = &workload.instance()["domain"]["firmware"]["kernelBoot"]["container"]["image"];
    judge("spec.template.spec.domain.firmware.kernelBoot.container.image".into(), kernel);
    for (index, volume) in workload.spec()["dataVolumeTemplates"].items().iter().enumerate() {
        for (source, origin) in volume["spec"]["source"].entries() {
            judge(format!("spec.dataVolumeTemplates[{index}].spec.source.{source}.url"), &origin["url"]);
        }
    }
}

/// Registry and path are matched apart, so that `*.example.com` cannot be met by `evil.io/x.example.com`.
fn matches(pattern: &str, image: &str) -> bool {
    let pattern = pattern.trim_end_matches('/');
    let only_registry = !pattern.contains('/') && is_registry(pattern.split(':').next().unwrap_or_default());
    let (registry, path) = if only_registry { (pattern, "*".to_owned()) } else { split(pattern) };
    let (image_registry, image_path) = split(image);
    WildMatch::new(registry).matches(image_registry)
        && ["", "/*", ":*", "@*"].iter().any(|rest| WildMatch::new(&format!("{path}{rest}")).matches(&image_path))
}

fn is_registry(first: &str) -> bool {
    first.contains(['.', ':']) || first == "localhost" || first == "*"
}

/// As container runtimes read it: `debian` is `docker.io/library/debian`.
fn split(image: &str) -> (&str, String) {
    match image.split_once('/') {
        Some(("docker.io", name)) if !name.contains(['/', '*']) && name.contains([':', '@']) => {
            ("docker.io", format!("library/{name}"))
        }
        Some((first, path)) if is_registry(first) => (first, path.to_owned()),
        Some(_) => ("docker.io", image.to_owned()),
        None => ("docker.io", format!("library/{image}")),
    }
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn registries_prefixes_and_patterns_match() {
        for (pattern, image) in [
            ("quay.io", "quay.io/a/b:1"),
            ("quay.io/team/", "quay.io/team/b"),
            ("*.example.com/ci/*", "eu.example.com/ci/go@sha256:00"),
            ("docker.io/library", "debian:12"),
            ("debian", "docker.io/debian:12"),
            ("localhost:5000", "localhost:5000/x"),
            ("debian:1.*", "debian:1.2"),
        ] {
            assert!(matches(pattern, image), "{pattern} {image}");
        }
    }

    #[test]
    fn look_alikes_do_not() {
        for (pattern, image) in [
            ("quay.io", "quay.io.evil.example/a"),
            ("quay.io/team", "quay.io/team-evil/b"),
            ("*.example.com", "evil.example/x.example.com/y"),
            ("localhost", "localhost:5000/x"),
            ("debian", "evil.example/library/debian"),
        ] {
            assert!(!matches(pattern, image), "{pattern} {image}");
        }
    }
}
