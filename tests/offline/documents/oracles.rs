//! Compares each dialect with the program that it follows. `make test-offline` runs those that are installed.

use std::{fmt::Write, process::Command};

use nodepool::documents::{self, Dialect, to_yaml};
use serde_json::{Value, json};

use super::writing::awkward_values;

const PYYAML: &str = "import json, sys, yaml; json.dump(yaml.safe_load(open(sys.argv[1], 'rb')), sys.stdout)";

#[test]
#[ignore = "needs kubectl"]
fn kubectl_reads_back_what_is_written() {
    assert_reads_back_what_is_written(Dialect::Kubectl);
}

#[test]
#[ignore = "needs kubectl"]
fn kubectl_agrees_on_bare_words_and_merges() {
    assert_agrees_on_bare_words_and_merges(Dialect::Kubectl);
}

#[test]
#[ignore = "needs PyYAML"]
fn pyyaml_reads_back_what_is_written() {
    assert_reads_back_what_is_written(Dialect::PyYaml);
}

#[test]
#[ignore = "needs PyYAML"]
fn pyyaml_agrees_on_bare_words_and_merges() {
    assert_agrees_on_bare_words_and_merges(Dialect::PyYaml);
}

/// The `spec` of an object, as the real program reads it.
fn spec_as_read_by(dialect: Dialect, text: &str) -> Value {
    let python = std::env::var("PYTHON").unwrap_or("python3".into());
    let (program, arguments): (&str, &[_]) = match dialect {
        Dialect::Kubectl => ("kubectl", &["label", "--local", "a=b", "-o", "json", "-f"]),
        Dialect::PyYaml => (&python, &["-c", PYYAML]),
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("apiVersion: v1\nkind: Sample\nmetadata: {{name: a}}\n{text}")).unwrap();
    let output =
        Command::new(program).env("KUBECONFIG", "/dev/null").args(arguments).arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["spec"].take()
}

fn assert_reads_back_what_is_written(dialect: Dialect) {
    let values = awkward_values(800);
    let read = spec_as_read_by(dialect, &to_yaml(&json!({"spec": values})));
    for (index, value) in values.iter().enumerate() {
        assert_eq!(&read[index], value);
    }
}

fn assert_agrees_on_bare_words_and_merges(dialect: Dialect) {
    let mut words: Vec<String> =
        "y N yes yEs NO on Off ~ Null nULL 0x1F 0X1f 0o17 0b11 0755 -0755 1_000 1:30 1:60 1:30.5 \
                                  190:20:30 1e3 1.0e+3 1.5E-3 1.5e3 +12 -.5 1.2.3 500m inf +inf -nan"
            .split(' ')
            .map(str::to_owned)
            .collect();
    let pieces = ["", "0", "1", "8", ".", "_", "e", "+", ":5"];
    for (a, b) in pieces.iter().flat_map(|a| pieces.map(|b| (a, b))) {
        words.extend(pieces.iter().flat_map(|c| pieces.map(|d| format!("{a}{b}{c}{d}"))));
    }
    words.extend(
        ["&a {k: 1, j: 1}", "&b {k: 2, i: 2}", "{<<: [*a, *b]}", "{k: 3, <<: *a}", "{<<: *a, k: 3}"].map(String::from),
    );
    words.extend(["{k: 1, k: 2}", "{'<<': 1}", "{on: 1, 7: 2}", "!!str 12", "!!int '12'"].map(String::from));
    let text = words.iter().fold("spec:\n".to_owned(), |mut text, word| {
        writeln!(text, "- {word}").unwrap();
        text
    });
    let theirs = spec_as_read_by(dialect, &text);
    let ours = &documents::parse("f", &text, dialect).unwrap()[0].value["spec"];
    let differing: Vec<_> =
        (0..words.len()).filter(|at| ours[at] != theirs[at]).map(|at| (&words[at], &ours[at], &theirs[at])).collect();
    assert!(differing.is_empty(), "{differing:?}");
}
