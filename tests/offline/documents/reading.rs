use nodepool::{
    Problem,
    documents::{self, Dialect},
};
use serde_json::json;

use super::{error, values, writing::awkward_values};

const POD: &str = "kind: Pod\nmetadata:\n  name: é\nspec:\n  args:\n  - |\n    one\n    two\n";

#[test]
fn every_ordinary_form_gives_the_same_object() {
    let pod = json!({"kind": "Pod", "metadata": {"name": "é"}, "spec": {"args": ["one\ntwo\n"]}});
    let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{POD}").encode_utf16().flat_map(unit).collect::<Vec<_>>();
    let forms: [Vec<u8>; 11] = [
        POD.into(),
        format!("\u{feff}{POD}").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        POD.replace('\n', "\r\n").into(),
        format!("# about\n---\n---\n# nothing\n--- # here\n{POD}...\n---\n").into(),
        format!("---\n\u{feff}{POD}").into(),
        pod.to_string().into(),
        format!("{pod:#}").replace("  ", "\t").replace('é', "\\u00e9").into(),
        json!({"kind": "List", "items": [{"kind": "List", "items": [pod]}]}).to_string().into(),
        r#"{kind: Pod, metadata: {name: é}, spec: {args: ["one\ntwo\n"]}}"#.into(),
    ];
    for form in forms {
        assert_eq!(values(&form), std::slice::from_ref(&pod), "{}", String::from_utf8_lossy(&form));
    }
}

#[test]
fn json_values_may_follow_each_other() {
    let expected = [json!({"a": 1}), json!({"a": "😀"}), json!({"a": 2})];
    assert_eq!(values("{\"a\":1.0}{\"a\":\"\\ud83d\\ude00\"}\n{\"a\":2}\n"), expected);
    assert_eq!(values("{\"a\":1}\n---\n{\"a\":\"😀\"}\n---\na: 2"), expected);
}

#[test]
fn any_json_reads_as_json() {
    let objects: Vec<_> = awkward_values(1000).into_iter().take(1000).map(|value| json!({"a": value})).collect();
    for object in &objects {
        for text in [object.to_string(), format!("\t{object:#}\r\n\t").replace("\n  ", "\r\n\t")] {
            assert_eq!(values(&text), std::slice::from_ref(object), "{text}");
        }
    }
    let third = &documents::read("f", b"{}\n{\"a\":\n1} {\n\"b\": 2}").unwrap()[2];
    assert_eq!(third.locate("b").line, Some(4));
}

#[test]
fn a_block_of_text_that_ends_the_file_gains_no_line_feed() {
    assert_eq!(values("a: |\n  yes"), [json!({"a": "yes"})]);
}

#[test]
fn a_typed_list_gives_its_items_their_type() {
    let items = values("apiVersion: v1\nkind: PodList\nitems:\n- metadata: {name: a}");
    assert_eq!(items, [json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}})]);
    assert!(values("kind: List\nitems: []").is_empty() && values("").is_empty());
}

#[test]
fn a_field_is_found_at_its_line_or_its_nearest_ancestors() {
    let text = "a: 1\n---\nkind: List\nitems:\n- base: &base\n    image: x\n  spec:\n    labels:\n    - name: a\n    \
                - name: b\n      pod:\n        <<: *base\n    limits:\n      cpu: 1\n      nvidia.com/gpu: 1\n";
    let document = &documents::read("f.yaml", text.as_bytes()).unwrap()[1];
    for (path, line) in [
        ("", 5),
        ("spec.labels[1]", 10),
        ("spec.labels[1].pod.image", 6),
        ("spec.labels[1].pod.command[3]", 11),
        ("spec.labels[7].name", 8),
        ("spec.limits.nvidia.com/gpu", 15),
        ("spec.limits[nvidia.com/gpu]", 15),
    ] {
        assert_eq!(document.locate(path).line, Some(line), "{path}");
    }
    assert_eq!(document.describe(&Problem::new("spec.limits.cpu", "is low")), "f.yaml:14: spec.limits.cpu: is low");
    let json = documents::read("f.json", b"{\n \"a\": [\n  1,\n  {\"b\": 2}\n ]\n}").unwrap();
    assert_eq!(json[0].locate("a[1].b").to_string(), "f.json:4");
}

#[test]
fn an_error_names_file_line_and_cause() {
    let cases: [(&[u8], &str, &str); 14] = [
        (b"```yaml\na: 1\n```", "f.yaml:1: ", "at column 1: unexpected character"),
        (b"a:\n\tb: 1", "f.yaml:2: ", "tabs disallowed"),
        (b"a: 1\nb: *c", "f.yaml:2: ", "unknown anchor"),
        (b"a: &a [*a]", "f.yaml:1: ", "inside the value that it stands for"),
        (b"a: 1\nb: {{ name }}", "f.yaml:2: ", "a key is null, a list or a map"),
        (b"\xff\xfea\0:\0\n\0b", "f.yaml:2: ", "save the file as UTF-8"),
        (b"a: 1\nb: !vault x", "f.yaml:2: ", "the tag \"!vault\" is not supported"),
        (b"a: 1\nb: .inf", "f.yaml:2: ", "not a number that JSON can hold"),
        (b"a: 1\n<<: 2", "f.yaml:2: ", "<< must be followed by a map"),
        (b"a: 1\nb: caf\xe9", "f.yaml:2: ", "save the file as UTF-8"),
        (b"a\0:\0 \x001\0", "f.yaml:1: ", "save the file as UTF-8"),
        (b"{\"a\": 1\n\"b\": 2}", "f.yaml:2: ", "not valid YAML or JSON"),
        (b"a: 1\n---\n- b", "f.yaml:3: ", "expected an object"),
        (b"kind: List\nitems: 3", "f.yaml:2: ", "items must be a list"),
    ];
    for (bytes, place, cause) in cases {
        let message = error(bytes);
        assert!(message.starts_with(place) && message.contains(cause), "{message}");
    }
}

#[test]
fn the_last_of_a_repeated_key_wins() {
    for dialect in [Dialect::PyYaml, Dialect::Kubectl] {
        let document = &documents::parse("f.yaml", "a: 1\nb: 2\na: 3", dialect).unwrap()[0];
        assert_eq!(document.value, json!({"a": 3, "b": 2}));
        assert_eq!(document.repeated_keys, [(document.locate("a"), "a".to_owned())]);
    }
    let item = &documents::read("f.yaml", b"kind: List\nitems:\n- {a: 1, a: 2}").unwrap()[0];
    assert_eq!(item.repeated_keys, [(item.locate("a"), "a".to_owned())]);
}
