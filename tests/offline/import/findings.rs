//! Every mistake, and every key that is dropped or changes meaning, is told with its line.

use nodepool::{
    catalog::validate_pool,
    documents::{self, Dialect},
    import::{Import, Options, Severity},
    json::Json,
};
use rand::{SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use super::{assert_finds, config, imported, imported_with, label, lines, pool};

const KUBERNETES: &str = "driver: kubernetes";

#[test]
fn a_label_that_cannot_work_is_left_out_and_the_rest_stays() {
    for (label, reason) in [
        ("type: pod", "a pod needs an image"),
        ("image: i", "type is missing"),
        ("type: namspace", "did you mean \"namespace\"?"),
        ("type: pod, image: i, spec: {containers: [{name: a, image: i}]}", "spec cannot be combined with image"),
        ("type: pod, spec: {a: b}", "with containers"),
        ("type: pod, spec: {containers: [{name: a}]}", "spec.containers[0].image: is required"),
        ("type: pod, image: i, memory: 2Gi", "memory must be a whole number of MiB, with no unit"),
        ("type: pod, image: i, cpu: -1", "not negative"),
        ("type: pod, image: i, gpu: 0.5, gpu-resource: a.io/gpu", "a part of a device"),
        ("type: pod, image: i, image-pull: always", "did you mean \"Always\"?"),
        ("type: pod, image: i, env: [{name: A, value: 1}]", "value must be text in quotes"),
        ("type: pod, image: i, labels: {a: yes}", "a must be text in quotes"),
        ("type: pod, image: i, labels: {a: b c}", "labels.a: \"b c\" is not a label value"),
        ("type: pod, image: i, privileged: 'true'", "privileged must be true or false"),
        ("type: pod, image: i, volume-mounts: [{name: v, mountPath: /v}]", "volume-mounts[0].name: names none"),
        ("type: pod, image: i, volumes: [a]", "each item of volumes must be a map"),
    ] {
        let import = imported(&config(KUBERNETES, "", label));
        assert_finds(&import, "n.yaml:8: mistake: label \"x\" is left out: ", reason);
        assert_eq!((import.mistakes(), pool(&import).spec.labels.len()), (1, 1), "{label}");
    }
}

#[test]
fn a_pool_is_never_imported_without_a_limit_that_could_not_be_read() {
    for (provider, pool, start) in [
        (KUBERNETES, "max-servers: ten,", "n.yaml:5: mistake: pool \"ci\" is left out: max-servers must be"),
        (KUBERNETES, "max-resources: 3,", "n.yaml:5: mistake: pool \"ci\" is left out: max-resources must be a map"),
        ("driver: kubernetes, max-ram: 8G", "", "n.yaml:3: mistake: provider \"east\" is left out: max-ram must be"),
        (
            "driver: kubernets",
            "",
            "n.yaml:3: mistake: provider \"east\" is left out: unknown driver \"kubernets\"; did",
        ),
    ] {
        let import = imported(&config(provider, pool, "type: namespace"));
        assert_finds(&import, start, "");
        assert!(import.pools.is_empty());
    }
}

#[test]
fn a_misspelt_key_names_the_nearest_at_every_level() {
    let text = config("driver: kubernetes, contxt: a", "max-server: 1,", "type: pod, image: i, memroy: 1");
    let import = imported(&format!("{text}max-hold: 1\ntenant-resource-limits: [{{tenant-name: t, max-core: 1}}]"));
    for (line, near) in [(3, "context"), (5, "max-servers"), (8, "memory"), (9, "max-hold-age"), (10, "max-cores")] {
        assert_finds(&import, &format!("n.yaml:{line}: mistake"), &format!("did you mean {near:?}?"));
    }
    assert_eq!(pool(&import).spec.labels.len(), 2);
}

#[test]
fn what_is_dropped_or_changes_meaning_gets_a_note_and_is_no_mistake() {
    for (provider, label, line, words) in [
        ("driver: kubernetes, max-servers: 1", "type: namespace", 3, "max-servers had no effect in Nodepool"),
        ("driver: aws", "type: namespace", 3, "the driver aws does not run on Kubernetes"),
        ("driver: openshiftpods", "image: i", 5, "to a new one, nodepool-east-ci"),
        ("driver: openshift", "type: project", 8, "is not admin"),
        ("driver: openshift", "type: namespace", 8, "takes it for a project"),
        (KUBERNETES, "type: container, image: i", 8, "takes it for a pod"),
        (KUBERNETES, "type: namespace, image: i", 8, "image is dropped"),
        (KUBERNETES, "type: namespace, cpu: 1", 8, "now also caps what runs inside"),
        (KUBERNETES, "type: pod, image: i, gpu: 1.0", 8, "gpu is dropped"),
        (KUBERNETES, "type: pod, image: i, cpu-limit: 1", 8, "now requested and charged"),
        (KUBERNETES, "type: pod, image: i, cpu: 1, cpu-limit: 0", 8, "leaves the pod unlimited"),
        (KUBERNETES, "type: pod, image: i, image: j", 8, "\"image\" is given twice"),
        (KUBERNETES, "type: pod, image: i, labels: {nodepool_node_id: a}", 8, "nodepool_node_id is dropped"),
        (KUBERNETES, "type: pod, image: i, dynamic-labels: {a: '{tenant}'}", 8, "dynamic-labels.a: will be skipped"),
        (KUBERNETES, "type: pod, image: i, image-pull-secrets: [{name: s}]", 8, "create the Secret \"s\""),
        (
            KUBERNETES,
            "type: pod, image: i, volumes: [{name: v, secret: {secretName: s}}]",
            8,
            "remove pod.ownNamespace",
        ),
    ] {
        let import = imported(&config(provider, "", label));
        assert_finds(&import, &format!("n.yaml:{line}: note"), words);
        assert_eq!(lines(&import, Severity::Mistake), [""; 0]);
    }
}

#[test]
fn a_provider_with_no_driver_is_openstacks_unless_its_labels_say_otherwise() {
    let openstack = imported("providers: [{name: a, pools: [{name: p, labels: [{name: x, diskimage: d}]}]}]");
    assert_finds(&openstack, "n.yaml:1: note", "the default driver, openstack,");
    assert_finds(&imported(&config("priority: 1", "", "type: namespace")), "n.yaml:3: mistake", "driver is missing");
}

#[test]
fn a_mistake_with_one_meaning_is_imported_as_meant() {
    let import =
        imported(&config(KUBERNETES, "", "type: pod, image: i, cpu: 0.5, memory: '64'").replace(", {name: x}]", "]"));
    assert_eq!(label(&import, "x").resources.requests.to_string(), "cpu=500m,memory=64Mi");
    assert_finds(&import, "n.yaml:8: mistake", "it is imported as 500m");
    assert_finds(&import, "n.yaml:8: mistake", "is not declared in the top-level labels");
}

#[test]
fn a_pool_past_the_bounds_of_the_api_is_refused() {
    let labels = "{name: x, type: namespace},".repeat(513);
    let import = imported(
        &config(KUBERNETES, "", "type: namespace")
            .replace("{name: good, type", &format!("{labels} {{name: good, type")),
    );
    assert_finds(&import, "n.yaml:5: mistake", "more than the limit of 512 labels");
    let env = format!("type: pod, image: i, env: [{}]", "{name: A},".repeat(513));
    assert_finds(
        &imported(&config(KUBERNETES, "", &env)),
        "n.yaml:8: mistake",
        "is too long: 513, and the limit is 512",
    );
}

#[test]
fn of_two_with_one_name_the_later_wins() {
    let import = imported(&config(KUBERNETES, "", "type: namespace").replace("{name: x, type", "{name: good, type"));
    assert!(label(&import, "good").namespace.is_some());
    assert_finds(&import, "n.yaml:8: mistake", "label \"good\" is also at n.yaml:7");
}

#[test]
fn other_files_and_unknown_providers_are_named() {
    assert_finds(&imported("apiVersion: v1\nkind: Pod"), "n.yaml:1: mistake", "this is a Kubernetes object");
    assert_finds(&imported("- a"), "n.yaml:1: mistake", "this is not Nodepool's configuration");
    let options = Options { providers: vec!["eats".into()], ..Options::default() };
    let import = imported_with(&config(KUBERNETES, "", "type: namespace"), &options);
    assert_finds(&import, "mistake: --provider", "did you mean \"east\"?");
}

#[test]
fn a_files_text_cannot_drive_a_terminal_or_add_to_the_output() {
    let provider = r#"driver: kubernetes, context: "a\nkind: Secret""#;
    let import = imported(&config(provider, "", r#"type: namespace, labels: {"\e[2J\n": 1}"#));
    assert!(import.to_yaml().starts_with("# context: a\\nkind: Secret\napiVersion"));
    assert_finds(&import, "n.yaml:8: mistake", "\\u{1b}[2J  must be text");
}

fn pointers(value: &Value, at: &str, all: &mut Vec<String>) {
    all.push(at.to_owned());
    value.entries().for_each(|(key, inner)| pointers(inner, &format!("{at}/{key}"), all));
    value.items().iter().enumerate().for_each(|(index, inner)| pointers(inner, &format!("{at}/{index}"), all));
}

#[test]
fn whatever_one_value_is_replaced_by_the_output_is_valid_and_no_label_goes_unreported() {
    let text = include_str!("fixtures/site.yaml").replace("%(", "(");
    let site = documents::parse("site", &text, Dialect::PyYaml).unwrap().remove(0).value;
    let count = |import: &Import| import.all_pools().map(|pool| pool.spec.labels.len()).sum::<usize>();
    let whole = count(&imported(&text));
    let wrong =
        [json!(null), json!(""), json!("a b"), json!(-1), json!(1e30), json!(u64::MAX), json!([1]), json!({"a": []})];
    let (mut places, mut random) = (Vec::new(), StdRng::seed_from_u64(5));
    pointers(&site, "", &mut places);
    for place in places {
        let mut changed = site.clone();
        *changed.pointer_mut(&place).unwrap() = wrong.choose(&mut random).unwrap().clone();
        let import = imported(&documents::to_yaml(&changed));
        assert!(import.all_pools().all(|pool| validate_pool(pool).errors.is_empty()), "{place}");
        let is_emptied = changed.pointer(&place).unwrap().is_null();
        assert!(count(&import) == whole || import.mistakes() > 0 || is_emptied, "{place}");
    }
}
