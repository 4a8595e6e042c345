//! Files that are generated from the types must not drift. `UPDATE_GENERATED=1` rewrites them.

use std::{fmt::Write, fs, path::Path};

use nodepool::{api::crd, documents, json::Json};
use serde_json::Value;

fn assert_current(file: &str, content: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        fs::write(&path, content).unwrap();
    }
    assert!(fs::read_to_string(&path).unwrap() == content, "{file} is out of date; run `make generate`");
}

#[test]
fn the_crds_are_current() {
    let yaml: Vec<_> = crd::all().iter().map(documents::to_yaml).collect();
    assert_current(
        "manifests/base/crds.yaml",
        &format!("# Generated from src/api by `make generate`.\n{}", yaml.join("---\n")),
    );
}

#[test]
fn the_field_reference_is_current() {
    let mut page = String::from(
        "# Fields\n\nGenerated from the types by `make generate`. All three kinds are `nodepool.dev/v1alpha1`.\n",
    );
    for crd in crd::all() {
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let (kind, scope) = (crd["spec"]["names"]["kind"].text(), crd["spec"]["scope"].text());
        write!(
            page,
            "\n## {kind}\n\n{} Scope: {scope}.\n\n| Field | Type | Meaning |\n|---|---|---|\n",
            schema["description"].text()
        )
        .unwrap();
        for part in ["spec", "status"] {
            rows(&mut page, part, &schema["properties"][part]);
        }
    }
    assert_current("docs/reference/fields.md", &page);
}

fn rows(page: &mut String, path: &str, schema: &Value) {
    // These repeat the fields of `vm`, or of a subject.
    let member = path.ends_with(".controlPlane") || path.ends_with(".workers");
    for (name, field) in schema["properties"].entries().filter(|(name, _)| !member || ["count", "max"].contains(name)) {
        writeln!(page, "| `{path}.{name}` | {} | {} |", type_of(field), field["description"].text().replace('\n', " "))
            .unwrap();
        rows(page, &format!("{path}.{name}"), field);
        if path == "spec" || name != "users" {
            rows(page, &format!("{path}.{name}[]"), &field["items"]);
        }
    }
}

fn type_of(field: &Value) -> String {
    match (field["title"].some_text(), field["type"].text()) {
        (Some(title), _) => title.into(),
        _ if field["enum"].is_array() => {
            field["enum"].items().iter().map(|word| format!("`{}`", word.text())).collect::<Vec<_>>().join(", ")
        }
        (_, "array") => format!("list of {}", type_of(&field["items"])),
        (_, "object") if field["additionalProperties"].is_object() => {
            format!("map of {}", type_of(&field["additionalProperties"]))
        }
        (_, "") => "any".into(),
        (_, plain) => plain.into(),
    }
}
