use nodepool::documents::{self, Dialect, to_yaml};
use proptest::{
    prelude::*,
    strategy::ValueTree,
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::{Value, json};

/// Pieces that mean something in YAML, alone or together.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "y", "n", "yes", "No", "on", "null", "~", "true", "0", "1", "7", "8", "30", "0x", "0o", "0b", "e", "E", "f", "a", ".",
    "_", "-", "+", ":", " ", "\n", "\t", "\r", "#", "'", "\"", "\\", "<<", "=", "*", "&", "!", "|", ">", "%", "@", "`", "?",
    ",", "[", "]", "{", "}", "---", "...", ".inf", ".nan", "2001-01-01", "T", "é", "😀", "\0", "\u{1b}", "\u{7f}", "\u{85}",
    "\u{a0}", "\u{2028}", "\u{feff}", "/", "$",
];

fn text() -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(PIECES), 0..5).prop_map(|pieces| pieces.concat())
}

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        8 => text().prop_map(Value::from),
        1 => any::<i64>().prop_map(Value::from),
        1 => any::<Option<bool>>().prop_map(Value::from),
        1 => prop::sample::select(&[0.5, -1.25, 1e-7, 1.5e300, 1e30]).prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 5, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..5).prop_map(|fields| fields.into_iter().collect()),
        ]
    })
}

/// The same awkward values in every run.
pub fn awkward_values(count: usize) -> Vec<Value> {
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(7), ..Config::default() });
    let strategy = value();
    let drawn = (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current());
    drawn.chain([json!({"k".repeat(2000): [1], "\n".repeat(600): {"a": "9".repeat(400)}})]).collect()
}

#[test]
fn what_is_written_reads_back_in_both_dialects() {
    for value in awkward_values(4000).into_iter().filter(|value| !value.is_null()) {
        let text = to_yaml(&value);
        for dialect in [Dialect::Kubectl, Dialect::PyYaml] {
            let read = documents::parse("f", &text, dialect).unwrap_or_else(|error| panic!("{error}\n{text}"));
            assert_eq!(read[0].value, value, "{text}");
        }
    }
}

#[test]
fn the_layout_is_kubectls_and_only_what_could_be_misread_is_quoted() {
    let value = json!({
        "bare": ["500m", "512Mi", "debian:12", "10.0.0.0/16", "--flag", "/bin/sh", "two words"],
        "empty": {"list": [], "map": {}, "null": null, "text": ""},
        "items": [{"name": "a", "script": "one\n\ntwo\n"}, [1, 2.5]],
        "quoted": ["yes", "n", "0755", "1:30", "1e3", "2", "2001-01-01", "a: b", "\u{1b}[2J"],
    });
    insta::assert_snapshot!(to_yaml(&value), @r#"
    bare:
    - 500m
    - 512Mi
    - debian:12
    - 10.0.0.0/16
    - --flag
    - /bin/sh
    - two words
    empty:
      list: []
      map: {}
      "null": null
      text: ""
    items:
    - name: a
      script: |
        one

        two
    - - 1
      - 2.5
    quoted:
    - "yes"
    - "n"
    - "0755"
    - "1:30"
    - "1e3"
    - "2"
    - "2001-01-01"
    - "a: b"
    - "\e[2J"
    "#);
}
