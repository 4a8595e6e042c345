use std::{
    fs,
    path::{Path, PathBuf},
};

use nodepool::keys;
use serde_json::{Value, json};

use super::{CHECKOUT, objects};
use crate::harness::Lab;

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.flat_map(|path| if path.is_dir() { files(&path, extension) } else { vec![path] });
    paths.filter(|path| path.extension().is_some_and(|it| it == extension)).collect()
}

fn dry_run(lab: &Lab, source: &Path, objects: &[Value]) {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
    let call = lab.admin().kubectl("apply --server-side --force-conflicts --dry-run=server --validate=strict -f -");
    let outcome = call.stdin(list).outcome();
    assert!(outcome.succeeded(), "{}: {}", source.display(), outcome.stderr);
}

#[test]
fn every_example_file_applies() {
    let lab = Lab::shared();
    let examples = files(&Path::new(CHECKOUT).join("manifests/examples"), "yaml");
    assert!(examples.len() >= 4, "{examples:?}");
    for file in examples {
        dry_run(&lab, &file, &objects(&fs::read_to_string(&file).unwrap()));
    }
}

#[test]
fn every_whole_pool_and_quota_in_the_manual_applies() {
    let lab = Lab::shared();
    let (root, mut applied) = (Path::new(CHECKOUT), 0);
    for page in files(&root.join("docs"), "md").into_iter().chain(Some(root.join("README.md")).filter(|it| it.exists()))
    {
        let text = fs::read_to_string(&page).unwrap();
        let blocks = text.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
        let whole: Vec<_> = blocks
            .filter(|block| block.contains(keys::API_VERSION))
            .flat_map(objects)
            .filter(|it| it["apiVersion"] == keys::API_VERSION && (it["kind"] == "Pool" || it["kind"] == "PoolQuota"))
            .collect();
        if !whole.is_empty() {
            dry_run(&lab, &page, &whole);
            applied += whole.len();
        }
    }
    assert!(applied > 0, "no YAML block was found");
}
