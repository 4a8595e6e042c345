//! Importing Nodepool's configuration and Senlin's profiles.

mod findings;
mod keys;
mod outside;
mod recorded;
mod senlin;
mod vms;

use std::collections::BTreeMap;

use nodepool::{
    api::{Label, Pool},
    import::{self, File, Import, Options, Severity, Surroundings},
};

/// Environment variables and files, by name.
#[derive(Default)]
struct Given(BTreeMap<&'static str, String>);

impl Surroundings for Given {
    fn variable(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }

    fn file(&self, _: &str, path: &str) -> Result<File, String> {
        self.0.get(path).map(|text| file(path, text)).ok_or_else(|| format!("cannot read {path}"))
    }
}

fn file(name: &str, text: &str) -> File {
    File { name: name.into(), bytes: text.into() }
}

fn imported_with(text: &str, options: &Options) -> Import {
    import::import(&[file("n.yaml", text)], options, &Given::default()).unwrap()
}

fn imported(text: &str) -> Import {
    imported_with(text, &Options::default())
}

/// A file whose provider is on line 3, its pool on line 5, a sound label `good` on line 7 and `label` on line 8.
fn config(provider: &str, pool: &str, label: &str) -> String {
    format!(
        "labels: [{{name: good}}, {{name: x}}]\nproviders:\n- {{name: east, {provider},\n  pools: [\n  {{name: ci, {pool}\n  \
         labels: [\n  {{name: good, type: pod, image: i}},\n  {{name: x, {label}}}]}}]}}\n"
    )
}

fn pool(import: &Import) -> &Pool {
    import.all_pools().next().unwrap_or_else(|| panic!("no pool: {:#?}", import.findings))
}

fn label<'a>(import: &'a Import, name: &str) -> &'a Label {
    pool(import).label(name).unwrap_or_else(|| panic!("no label: {:#?}", import.findings))
}

fn lines(import: &Import, severity: Severity) -> Vec<String> {
    import.findings.iter().filter(|finding| finding.severity == severity).map(ToString::to_string).collect()
}

#[track_caller]
fn assert_finds(import: &Import, start: &str, words: &str) {
    let lines: Vec<_> = import.findings.iter().map(ToString::to_string).collect();
    assert!(
        lines.iter().any(|line| line.starts_with(start) && line.contains(words)),
        "no {start}…{words} in {lines:#?}"
    );
}
