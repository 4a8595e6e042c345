//! Images of containers, image volumes, container disks and imported disks must match the pool's `allowedImages`.

use serde_json::Value;
use wildmatch::WildMatch;

use crate::policy::rules::{Violations, Workload};
use crate::raw::Json;

pub fn check(workload: &Workload, found: &mut Violations) {
    let allowed = &workload.pool.spec.allowed_images;
    if allowed.is_empty() {
        return;
    }
    let mut judge = |path: String, image: &Value| {
        let Some(image) = image.some_text().map(without_scheme) else { return };
        if !allowed.iter().any(|pattern| matches(pattern, image)) {
            found.unless_granted(
                image,
                path,
                format_args!("the image {image:?} is not allowed; use one from {}", allowed.join(", ")),
            );
        }
    };
    workload.kind.behaviour().visit_images(workload.object, &mut judge);
}

/// Registry and path are matched apart, so that `*.example.com` cannot be met by `evil.io/x.example.com`.
fn matches(pattern: &str, image: &str) -> bool {
    let pattern = without_scheme(pattern).trim_end_matches('/');
    let only_registry = !pattern.contains('/') && is_registry(pattern.split(':').next().unwrap_or_default());
    let (registry, path) = if only_registry { (pattern, "*".to_owned()) } else { split(pattern) };
    let (image_registry, image_path) = split(without_scheme(image));
    // In a disk's URL, `evil.io?.example.com` and `example.com:x@evil.io` both lead to evil.io.
    let is_host = image_registry.chars().all(|c| c.is_ascii_alphanumeric() || ".-:[]".contains(c));
    let covers = |path: &str| {
        ["", "/*", ":*", "@*"].iter().any(|rest| WildMatch::new(&format!("{path}{rest}")).matches(&image_path))
    };
    // `docker.io/NAME` may mean an official image, or all of an organisation's.
    let organisation = pattern.strip_prefix("docker.io/");
    is_host && WildMatch::new(registry).matches(image_registry) && (covers(&path) || organisation.is_some_and(covers))
}

fn without_scheme(url: &str) -> &str {
    ["docker://", "https://", "http://"].iter().find_map(|scheme| url.strip_prefix(scheme)).unwrap_or(url)
}

fn is_registry(first: &str) -> bool {
    first.contains(|c: char| c == '.' || c == ':' || c.is_ascii_uppercase()) || first == "localhost" || first == "*"
}

/// As container runtimes read it: `debian` is `docker.io/library/debian`.
fn split(image: &str) -> (&str, String) {
    match image.split_once('/') {
        Some(("docker.io", name)) if !name.contains('/') => ("docker.io", format!("library/{name}")),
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
            ("debian", "docker.io/debian"),
            ("docker.io/debian", "debian:12"),
            ("docker.io/team", "team/app:1"),
            ("docker.io/*", "team/app:1"),
            ("https://images.example.com", "images.example.com/disk.qcow2"),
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
            ("*.example.com", "evil.example?.example.com/disk"),
            ("example.com*", "example.com:x@evil.example/disk"),
            ("docker.io", "Intranet/app"),
            ("debian", "evil.example/library/debian"),
        ] {
            assert!(!matches(pattern, image), "{pattern} {image}");
        }
    }
}
