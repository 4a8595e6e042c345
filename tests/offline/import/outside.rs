//! Whole files: broken ones of ours, and other people's, which are kept outside the repository.

use std::path::{Path, PathBuf};

use nodepool::{
    catalog::{Catalog, Offer},
    import::{self, File, Import, Options, Severity},
};

use super::{Given, assert_finds, label, lines, pool};

/// The name and the path of each YAML file in a folder, given from the checkout's root. There is at least one.
pub fn yaml_in(folder: &str) -> Vec<(String, PathBuf)> {
    let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).read_dir().expect(folder);
    let paths = entries.map(|entry| entry.unwrap().path()).filter(|it| it.extension().is_some_and(|end| end == "yaml"));
    let found: Vec<_> = paths.map(|path| (path.file_stem().unwrap().to_str().unwrap().to_owned(), path)).collect();
    assert!(!found.is_empty(), "{folder} has no YAML files");
    found
}

fn shared(folder: &str) -> Vec<(String, PathBuf)> {
    yaml_in(&format!("../shared/data/{folder}"))
}

pub fn import_files(paths: &[PathBuf], options: &Options) -> Import {
    let read = |path: &PathBuf| File { name: "n.yaml".into(), bytes: std::fs::read(path).unwrap() };
    import::import(&paths.iter().map(read).collect::<Vec<_>>(), options, &Given::default()).unwrap()
}

#[test]
fn every_broken_file_fails_for_the_right_reason() {
    assert_each_imports_or_fails(yaml_in("tests/offline/import/fixtures/invalid"));
}

#[test]
#[ignore = "needs ../shared/data"]
fn shared_data_imports_or_fails_for_the_right_reason() {
    for folder in [
        "wild",
        "upstream",
        "upstream/config_validate",
        "upstream/functional/kubernetes",
        "upstream/functional/openshift",
    ] {
        assert_each_imports_or_fails(shared(&format!("nodepool/{folder}")));
    }
}

fn assert_each_imports_or_fails(files: Vec<(String, PathBuf)>) {
    for (name, path) in files {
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
#[ignore = "needs ../shared/data"]
fn shared_data_has_room_for_two_nodes_in_each_quota_fixture() {
    let files: Vec<_> = shared("nodepool/upstream").into_iter().filter(|(name, _)| name.contains("-quota-")).collect();
    assert!(!files.is_empty());
    for (name, path) in files {
        let import = import_files(&[path], &Options::default());
        assert_eq!(super::recorded::grants(&import, "pod-fedora", "tenant-1"), 2, "{name}");
    }
}

#[test]
#[ignore = "needs ../shared/data"]
fn shared_data_gives_the_default_limits_that_upstreams_test_asserts() {
    let (_, path) = shared("nodepool/upstream").into_iter().find(|it| it.0 == "openshiftpods-default-limits").unwrap();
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

#[test]
#[ignore = "needs ../shared/data"]
fn shared_data_has_a_senlin_pair_that_imports() {
    let paths: Vec<_> = shared("senlin").into_iter().map(|(_, path)| path).collect();
    let mut options = Options::default();
    options.senlin.images.insert("ubuntu-16.04".into(), "example.com/kube:1".into());
    let import = import_files(&paths, &options);
    assert_eq!((label(&import, "k8s").cluster.as_ref().unwrap().workers.count, import.mistakes()), (2, 0));
    assert_finds(&import, "n.yaml:6: note", "key_name is dropped");
}
