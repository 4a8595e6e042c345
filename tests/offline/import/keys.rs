//! What each of Nodepool's keys becomes.

use nodepool::{
    api::{Pool, PoolQuota, Subject},
    catalog::Catalog,
    documents,
    import::{self, Options, Severity},
    index::Index,
    json::to_value,
    preview::{self, Caller},
};
use serde_json::json;

use super::{Given, assert_finds, config, file, imported, imported_with, label, lines, pool};

const SITE: &str = include_str!("fixtures/site.yaml");
const KUBERNETES: &str = "driver: kubernetes";

#[test]
fn a_whole_site_becomes_pools_and_quotas_that_read_back() {
    let tenants = [("web".into(), vec![Subject::group("web-team")])].into();
    let import = imported_with(SITE, &Options { users: vec![Subject::group("ci")], tenants, ..Options::default() });
    assert_eq!(import.mistakes(), 0);
    insta::assert_snapshot!(format!("{}\n{}", import.to_yaml(), lines(&import, Severity::Note).join("\n")));

    let read = documents::read("out", import.to_yaml().as_bytes()).unwrap();
    let pools: Vec<_> = read[..2].iter().map(|document| Pool::parse(&document.value).unwrap()).collect();
    assert_eq!(pools, import.all_pools().cloned().collect::<Vec<_>>());
    assert_eq!([PoolQuota::parse(&read[2].value).unwrap()], *import.quotas);
}

#[test]
fn a_zero_stays_only_where_it_cancels_a_default() {
    let defaults = "default-label-cpu: 2, default-label-storage: 0,";
    let import = imported(&config(KUBERNETES, defaults, "type: pod, image: i, cpu: 0, memory: 0"));
    assert_eq!(to_value(&pool(&import).spec.defaults), json!({"requests": {"cpu": "2"}}));
    assert_eq!(to_value(&label(&import, "x").resources), json!({"requests": {"cpu": "0"}}));
}

#[test]
fn a_limit_below_its_request_is_raised_wherever_the_two_are_written() {
    for (defaults, own) in [
        ("", "cpu: 4, cpu-limit: 2"),
        ("default-label-cpu: 4,", "cpu-limit: 2"),
        ("default-label-cpu-limit: 2,", "cpu: 4"),
    ] {
        let import = imported(&config(KUBERNETES, defaults, &format!("type: pod, image: i, {own}")));
        assert_eq!(label(&import, "x").resources.limits.to_string(), "cpu=4");
        assert_finds(&import, "n.yaml:8: note", "the cpu limit, 2, is raised to the request, 4");
    }
    let import = imported(&config(KUBERNETES, "default-label-cpu: 4, default-label-cpu-limit: 2,", "type: namespace"));
    assert_eq!(pool(&import).spec.defaults.limits.to_string(), "cpu=4");
}

#[test]
fn a_pool_with_a_spec_has_its_defaults_on_the_other_labels() {
    let import =
        imported(&config(KUBERNETES, "default-label-cpu: 2,", "type: pod, spec: {containers: [{name: a, image: i}]}"));
    let resources = [&pool(&import).spec.defaults, &label(&import, "x").resources, &label(&import, "good").resources];
    assert_eq!(to_value(&resources), json!([{}, {}, {"requests": {"cpu": "2"}}]));
}

#[test]
fn limits_come_from_the_pool_then_the_provider() {
    for (provider, own, limits) in [
        ("driver: kubernetes, max-servers: 3", "", "nodes=3"),
        ("driver: kubernetes, max-pods: 3", "max-servers: 5,", "nodes=5"),
        ("driver: openshift, max-projects: 3, max-servers: 4", "", "nodes=3"),
        ("driver: kubernetes", "max-servers: -1,", "nodes=0"),
        ("driver: kubernetes, max-concurrency: 0", "max-servers: 5,", "nodes=0"),
        ("driver: kubernetes, max-cores: 4, max-ram: 2048", "max-cores: 8,", "cpu=8,memory=2Gi"),
        ("driver: kubernetes, max-resources: {a: 1, b: 2}", "max-resources: {b: 3},", "a=1,b=3"),
        (
            "driver: kubernetes",
            "max-resources: {ram: 512, ephemeral-storage: 30},",
            "ephemeral-storage=30M,memory=512Mi",
        ),
        ("driver: kubernetes", "max-resources: {memory: 512},", "extra-memory=512"),
    ] {
        let import = imported(&config(provider, own, "type: pod, image: i"));
        assert_eq!(pool(&import).spec.limits.to_string(), limits, "{provider} {own}");
    }
}

#[test]
fn extra_resources_lie_over_the_pools_under_either_spelling() {
    for key in ["default-label-extra-resources", "default-label-extra_resources"] {
        let own = "type: pod, image: i, cpu: 2, extra-resources: {a: 0, c: 3, cores: 5}";
        let import = imported(&config(KUBERNETES, &format!("{key}: {{a: 1, b: 2}},"), own));
        assert_eq!(label(&import, "x").extra_resources.to_string(), "b=2,c=3,cpu=3");
    }
}

fn offering(pools: &[(&str, &str, &str)], min_ready: u32) -> String {
    let providers = pools.iter().map(|(provider, pool, more)| {
        format!("- {{name: {provider}, driver: kubernetes, pools: [{{name: {pool}, labels: [{{name: x, type: namespace}}], {more}}}]}}")
    });
    format!("labels: [{{name: x, min-ready: {min_ready}}}]\nproviders:\n{}", providers.collect::<Vec<_>>().join("\n"))
}

#[test]
fn min_ready_is_shared_by_the_enabled_pools_that_are_tried_first() {
    let pools =
        [("a", "p", ""), ("b", "p", "priority: 200"), ("c", "p", "max-servers: 0, priority: 1"), ("d", "p", "")];
    let import = imported(&offering(&pools, 5));
    assert_eq!(import.all_pools().map(|pool| pool.spec.labels[0].min_ready).collect::<Vec<_>>(), [3, 0, 0, 2]);
}

#[test]
fn pools_get_unique_names_that_picking_a_provider_does_not_change() {
    let long = "x".repeat(60);
    let (first, second) = (format!("{long}1"), format!("{long}2"));
    let text = offering(
        &[
            ("a-b", "c", ""),
            ("a", "b-c", ""),
            ("A_B", "c", ""),
            (&first, "p", ""),
            (&second, "p", ""),
            ("kube", "system", ""),
        ],
        0,
    );
    let import = imported(&text);
    let namespaces: std::collections::BTreeSet<_> = import.all_pools().map(Pool::namespace).collect();
    assert_eq!((namespaces.len(), import.mistakes()), (6, 0));
    assert!(namespaces.iter().all(|name| name.starts_with("nodepool-")), "{namespaces:?}");

    let picked = imported_with(&text, &Options { providers: vec!["a".into()], ..Options::default() });
    assert_eq!(picked.all_pools().collect::<Vec<_>>(), [import.all_pools().nth(1).unwrap()]);
    assert_eq!((pool(&picked).provider(), pool(&picked).spec.pool_name.as_deref()), ("a", Some("b-c")));
}

#[test]
fn fragments_are_joined_and_extra_labels_reach_their_pool() {
    let extra = "labels: [{name: y, min-ready: 1}]\nextra-labels:\n- {provider: east, pool: ci, labels: [{name: y, type: namespace}]}\n\
                 - {provider: east, pool: cj, labels: []}";
    let files = [file("extra.yaml", extra), file("n.yaml", &config(KUBERNETES, "", "type: namespace"))];
    let import = import::import(&files, &Options::default(), &Given::default()).unwrap();
    assert_eq!(label(&import, "y").min_ready, 1);
    assert_finds(&import, "extra.yaml:4: mistake", "provider \"east\" has no pool \"cj\"");
}

#[test]
fn variables_are_replaced_before_parsing_and_an_unset_one_spoils_only_what_needs_it() {
    let text = config(
        KUBERNETES,
        "max-servers: %(NODEPOOL_MAX),",
        "type: pod, image: %(NODEPOOL_IMAGE), annotations: {a: '%(HOME)'}",
    );
    let mut given = Given([("NODEPOOL_MAX", "7".into()), ("HOME", "/home".into())].into());
    let import = import::import(&[file("n.yaml", &text)], &Options::default(), &given).unwrap();
    assert_eq!(pool(&import).spec.limits.to_string(), "nodes=7");
    assert!(pool(&import).label("x").is_none());
    assert_finds(&import, "n.yaml:8: mistake", "needs the environment variable NODEPOOL_IMAGE");

    given.0.insert("NODEPOOL_IMAGE", "debian".into());
    let import = import::import(&[file("n.yaml", &text)], &Options::default(), &given).unwrap();
    assert_eq!(label(&import, "x").pod.as_ref().unwrap().image, "debian");
    assert_eq!(label(&import, "x").annotations["a"], "%(HOME)");
}

#[test]
fn words_mean_what_they_mean_to_pyyaml() {
    let import = imported(&config(KUBERNETES, "max-servers: 010,", "type: pod, image: i, labels: {y: n, e: 1e3}"));
    assert_eq!(pool(&import).spec.limits.to_string(), "nodes=8");
    assert_eq!(to_value(&label(&import, "x").labels), json!({"y": "n", "e": "1e3"}));
}

#[test]
fn a_tenant_is_never_left_to_cover_everyone() {
    let import = imported(&format!(
        "{}tenant-resource-limits: [{{tenant-name: Web/UI, max-cores: 2}}]",
        config(KUBERNETES, "", "type: namespace")
    ));
    let quota = &import.quotas[0].spec;
    assert_eq!((&quota.users[..], quota.tenant_name.as_deref()), (&[Subject::group("Web/UI")][..], Some("Web/UI")));
    assert_finds(&import, "n.yaml:9: note", "--tenant NAME=GROUP");
}

#[test]
fn a_count_in_quotes_is_imported_as_the_number() {
    let import = imported(&config(KUBERNETES, "max-servers: '5', priority: \"7\",", "type: namespace"));
    assert_eq!((pool(&import).spec.limits.to_string(), pool(&import).spec.priority), ("nodes=5".into(), Some(7)));
    assert!(lines(&import, Severity::Mistake)[0].contains("with no quotes"));
}

#[test]
fn a_limit_of_zero_leaves_the_pod_unlimited_in_that_alone() {
    for (defaults, own) in [
        ("", "cpu: 2, memory: 64,"),
        ("default-label-cpu: 2, default-label-cpu-limit: 4, default-label-memory: 64,", ""),
    ] {
        let import = imported(&config(KUBERNETES, defaults, &format!("type: pod, image: i, {own} cpu-limit: 0")));
        let index = Index::new(Catalog::new(vec![pool(&import).clone()], Vec::new()));
        let outcome = preview::request(&index, pool(&import), &Caller::member("alice"), "x");
        assert!(outcome.denials.is_empty(), "{:?}", outcome.denials);
        let expected = serde_json::json!({"requests": {"cpu": "2", "memory": "64Mi"}, "limits": {"memory": "64Mi"}});
        assert_eq!(outcome.object["spec"]["containers"][0]["resources"], expected);
    }
}
