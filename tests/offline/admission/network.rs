//! What the holder of a namespace node may write about its network.

use nodepool::{api::Pool, catalog::validate_pool, keys, kinds::sandbox::namespace_of};
use rand::{SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use super::{
    desk::{Desk, request},
    pods::with,
};

const NONE: [&str; 0] = [];

/// A desk with one namespace node, of a label with these settings.
fn desk(namespace: &Value) -> Desk {
    let mut desk = Desk::new(json!({"labels": [{"name": "scratch", "namespace": namespace}]}));
    let metadata = json!({"name": "n", "uid": "12345678", "labels": {keys::LABEL: "scratch", keys::LEASED: "true"}});
    desk.store(&json!({"apiVersion": keys::API_VERSION, "kind": "NodeSandbox", "metadata": metadata}));
    desk
}

fn object(kind: &str, spec: &Value) -> Value {
    let version = if kind == "Service" { "v1" } else { "networking.k8s.io/v1" };
    let metadata = json!({"name": "shop", "namespace": namespace_of("n", "12345678")});
    json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})
}

fn delete(desk: &mut Desk, old: &Value) -> Vec<String> {
    let mut request = request("alice", "DELETE", old);
    request["oldObject"] = request["object"].take();
    desk.validate(&request).broken()
}

#[test]
fn a_policy_passes_exactly_when_it_lets_in_nothing_but_the_namespaces_own_pods() {
    let own = [json!({"podSelector": {}}), json!({"podSelector": {"matchLabels": {"app": "shop"}}})];
    let others = [
        json!({"namespaceSelector": {}}),
        json!({"podSelector": {}, "namespaceSelector": {}}),
        json!({"ipBlock": {"cidr": "10.0.0.0/8"}}),
        json!({"futurePeer": {}}),
    ];
    let peers: Vec<_> = own.iter().cycle().take(12).chain(&others).collect();
    let (mut strict, mut free) = (desk(&json!({})), desk(&json!({"anyNetworkPolicy": true})));
    let (mut rng, mut passed) = (StdRng::seed_from_u64(1), 0);
    for round in 0..300 {
        let mut draw = |count| (0..count).map(|_| *peers.choose(&mut rng).unwrap()).collect::<Vec<_>>();
        let rules: Vec<_> = (0..round % 3).map(|rule| draw((round / 3 + rule) % 4)).collect();
        let has_egress = round % 7 == 0;
        let ingress: Vec<_> = rules.iter().map(|from| json!({"from": from})).collect();
        let types = if has_egress { json!(["Ingress", "Egress"]) } else { json!(["Ingress"]) };
        let policy = object("NetworkPolicy", &json!({"policyTypes": types, "ingress": ingress}));
        let is_safe =
            !has_egress && rules.iter().all(|from| !from.is_empty() && from.iter().all(|peer| own.contains(peer)));
        let broken = strict.create("alice", policy.clone()).broken();
        assert_eq!(broken.is_empty(), is_safe, "{policy}");
        assert!(broken.iter().all(|reason| reason.starts_with("network spec.")), "{broken:?}");
        assert_eq!(delete(&mut strict, &policy).is_empty(), is_safe, "{policy}");
        free.create("alice", policy).allowed();
        passed += u32::from(is_safe);
    }
    assert!((50..250).contains(&passed), "{passed}");
}

#[test]
fn a_policy_of_the_platforms_cannot_be_made_harmless() {
    let limit = object("NetworkPolicy", &json!({"policyTypes": ["Egress"]}));
    let denial =
        desk(&json!({})).update("alice", &limit, with(limit.clone(), "/spec/policyTypes", json!(["Ingress"]))).denied();
    assert!(denial.contains("is about more than this node's own pods"), "{denial}");
}

#[test]
fn an_ingress_names_only_its_labels_hosts() {
    let (rule, fallback) = ("network spec.rules[0].host", "network spec.defaultBackend");
    let own = ["*.{namespace}.ci.test"];
    let host = |host: &str| json!({"ingressClassName": "shared", "rules": [{"host": host}]});
    for (patterns, spec, expected) in [
        (&NONE[..], json!({"defaultBackend": {}}), &NONE[..]),
        (&NONE, json!({"rules": [{"host": "shop.test"}]}), &[rule]),
        (&NONE, json!({"ingressClassName": "shared", "defaultBackend": {}}), &[fallback]),
        (&own, host("shop.n-ns12345678.ci.test"), &[]),
        (&own, host("shop.n-ns87654321.ci.test"), &[rule]),
        (&own, host("*.ci.test"), &[rule]),
        (&own, host(""), &[rule]),
        (&own, json!({"tls": [{"hosts": ["bank.test"]}]}), &["network spec.tls[0].hosts"]),
        (&["*"], host(""), &[]),
    ] {
        let broken = desk(&json!({"ingressHosts": patterns})).create("alice", object("Ingress", &spec)).broken();
        assert_eq!(broken, expected, "{patterns:?} {spec}");
    }
    let plain = object("Ingress", &json!({"defaultBackend": {}}));
    let classed = with(plain.clone(), "/metadata/annotations/kubernetes.io~1ingress.class", "shared");
    assert_eq!(desk(&json!({})).update("alice", &plain, classed).broken(), [fallback]);
}

#[test]
fn an_ingress_instructs_its_controller_only_as_its_label_allows() {
    let mut desk = desk(&json!({"ingressAnnotations": ["cert-manager.io/*"]}));
    let annotated = |annotations| with(object("Ingress", &json!({})), "/metadata/annotations", annotations);
    let allowed = json!({"meta.helm.sh/release-name": "shop", "note": "x", "cert-manager.io/issuer": "own"});
    desk.create("alice", annotated(allowed)).allowed();
    let alias = annotated(json!({"nginx.ingress.kubernetes.io/server-alias": "bank.test"}));
    assert!(desk.create("alice", alias.clone()).denied().contains("namespace.ingressAnnotations"));
    desk.update("alice", &alias, with(alias.clone(), "/metadata/annotations/note", "what is there may stay")).allowed();
}

#[test]
fn an_external_name_is_refused_only_where_an_ingress_could_lead_to_it() {
    let service = object("Service", &json!({"type": "ExternalName", "externalName": "db.other.svc"}));
    desk(&json!({})).create("alice", service.clone()).allowed();
    assert_eq!(desk(&json!({"ingressHosts": ["*"]})).create("alice", service).broken(), ["network spec.type"]);
}

#[test]
fn a_label_adds_rules_only_in_other_groups_and_hosts_that_can_match() {
    let findings = |namespace: Value| {
        validate_pool(
            &Pool::read(
                &json!({"metadata": {"name": "ci"}, "spec": {"labels": [{"name": "s", "namespace": namespace}]}}),
            )
            .unwrap(),
        )
    };
    let rules = |group: &str| json!({"rules": [{"apiGroups": [group], "resources": ["*"], "verbs": ["get"]}]});
    assert_eq!(findings(rules("cert-manager.io")).errors, []);
    for group in ["", "*", "nodepool.dev", "rbac.authorization.k8s.io", "networking.k8s.io"] {
        assert!(findings(rules(group)).errors[0].message.contains("could undo the node's bounds"), "{group}");
    }
    assert_eq!(findings(json!({"rules": [{}]})).errors.len(), 3);
    assert!(findings(json!({"ingressHosts": ["{id}.ci.test"]})).errors[0].message.contains("matches no host"));
    assert!(findings(json!({"ingressHosts": ["*.ci.test"]})).warnings[0].message.contains("each other's hosts"));
}
