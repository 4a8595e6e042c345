//! Other people's files, which are kept outside the repository: Nodepool's fixtures, and configs in public use.

use std::path::{Path, PathBuf};

use nodepool::{
    catalog::{Catalog, Offer},
    import::{self, File, Import, Options, Severity},
};

use super::{Given, assert_finds, label, lines, pool};

/// What is in a folder of `../shared/data`, or nothing if that is absent.
pub fn listed(folder: &str) -> Vec<PathBuf> {
    let Ok(entries) = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data").join(folder).read_dir() else {
        eprintln!("skipped: ../shared/data/{folder} is absent");
        return Vec::new();
    };
    entries.map(|entry| entry.unwrap().path()).collect()
}

pub fn import_files(paths: &[PathBuf], options: &Options) -> Import {
    let read = |path: &PathBuf| File { name: "n.yaml".into(), bytes: std::fs::read(path).unwrap() };
    import::import(&paths.iter().map(read).collect::<Vec<_>>(), options, &Given::default()).unwrap()
}

fn yaml_in(folder: &str) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let paths = listed(folder).into_iter().filter(|path| path.extension().is_some_and(|end| end == "yaml"));
    paths.map(|path| (path.file_stem().unwrap().to_str().unwrap().to_owned(), path))
}

#[test]
fn every_file_imports_or_fails_for_the_right_reason() {
    let folders = [
        "wild",
        "invalid",
        "upstream",
        "upstream/config_validate",
        "upstream/functional/kubernetes",
        "upstream/functional/openshift",
    ];
    for (name, path) in folders.iter().flat_map(|folder| yaml_in(&format!("nodepool/{folder}"))) {
        let import = import_files(&[path], &Options::default());
        let (reason, imports) = match name.as_str() {
            "fractional-cpu" => ("cpu must be a whole number of cores", true),
            "misspelt-key" => ("\"memroy\" is ignored; did you mean \"memory\"?", true),
            "undeclared-label" => ("\"build\" is not declared", true),
            "unknown-type" => ("did you mean \"namespace\"?", false),
            "spec-with-image" | "k8s_spec_duplicate" => ("spec cannot be combined with image", false),
            "wikimedia" => ("it has no labels", false),
            "good" => ("spec must be a pod's spec", true),
            "openshiftpods-default-resources" => ("a part of a device", true),
            "openshiftpods-default-limits" => ("", true),
            _ if name == "pod-without-image" || name.contains("-default-") => ("a pod needs an image", false),
            _ => ("", true),
        };
        assert_eq!(!import.pools.is_empty(), imports, "{name}: {:#?}", import.findings);
        if reason.is_empty() {
            assert_eq!(lines(&import, Severity::Mistake), [""; 0], "{name}");
        } else {
            assert!(
                lines(&import, Severity::Mistake).iter().any(|line| line.contains(reason)),
                "{name}: {:#?}",
                import.findings
            );
        }
    }
}

#[test]
fn each_of_upstreams_quota_fixtures_has_room_for_two_nodes() {
    for (name, path) in yaml_in("nodepool/upstream").filter(|(name, _)| name.contains("-quota-")) {
        let import = import_files(&[path], &Options::default());
        assert_eq!(super::recorded::grants(&import, "pod-fedora", "tenant-1"), 2, "{name}");
    }
}

#[test]
fn upstreams_default_limits_fixture_gives_the_limits_that_its_test_asserts() {
    for (_, path) in yaml_in("nodepool/upstream").filter(|(name, _)| name == "openshiftpods-default-limits") {
        let import = import_files(&[path], &Options::default());
        for (name, limits) in [
            ("pod-default", "cpu=8,ephemeral-storage=40M,memory=4196Mi"),
            ("pod-custom-cpu", "cpu=4,ephemeral-storage=40M,memory=4196Mi"),
            ("pod-custom-mem", "cpu=8,ephemeral-storage=40M,memory=2Gi"),
            ("pod-custom-storage", "cpu=8,ephemeral-storage=20M,memory=4196Mi"),
        ] {
            let offer = Offer::new(pool(&import), label(&import, name));
            assert_eq!(offer.envelope.limits.to_string(), limits);
            assert_eq!(
                offer.base_charge(&Catalog::default()).unwrap().to_string(),
                "cpu=2,ephemeral-storage=10M,memory=1Gi"
            );
        }
    }
}

#[test]
fn senlins_example_pair_imports() {
    let paths: Vec<_> = yaml_in("senlin").map(|(_, path)| path).collect();
    if paths.is_empty() {
        return;
    }
    let mut options = Options::default();
    options.senlin.images.insert("ubuntu-16.04".into(), "example.com/kube:1".into());
    let import = import_files(&paths, &options);
    assert_eq!((label(&import, "k8s").cluster.as_ref().unwrap().workers.count, import.mistakes()), (2, 0));
    assert_finds(&import, "n.yaml:6: note", "key_name is dropped");
}
