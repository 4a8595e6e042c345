//! Seeded pods and Services, sent by dry run as ordinary users, against a list of what the pool grants that is written
//! out here and shares no code with the rules.

use std::collections::BTreeSet;

use nodepool::json::Json;
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use super::{
    pods::with,
    proxy::{Proxy, Reply},
    site::{request_namespace, unplaced},
};
use crate::harness::{IMAGE, Lab, Neighbour, eventually, pod_label, unique};

const PODS: u64 = 400;
const SERVICES: u64 = 150;

/// Who sends a pod, and as what.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Case {
    Bob,
    BobAsTools,
    Alice,
    AliceAsDeploy,
    BobInHisNamespace,
}
use Case::{Alice, AliceAsDeploy, Bob, BobAsTools, BobInHisNamespace};
const EVERYONE: &[Case] = &[Bob, BobAsTools, Alice, AliceAsDeploy, BobInHisNamespace];

/// What a pod may ask for, the name that it gives, and who is granted that. `PREFIX` begins the test's own classes.
const GRANTED: &[(&str, &str, &[Case])] = &[
    ("secret", "ci-cache", EVERYONE),
    ("secret", "ci-prod", &[Alice, AliceAsDeploy, BobInHisNamespace]),
    ("secret", "deploy-key", &[AliceAsDeploy, BobInHisNamespace]),
    ("secret", "licence", &[BobAsTools, BobInHisNamespace]),
    ("secret", "registry", &[BobInHisNamespace]),
    ("secret", "payroll", &[BobInHisNamespace]),
    ("pull secret", "ci-mirror", EVERYONE),
    ("pull secret", "registry", &[BobAsTools, BobInHisNamespace]),
    ("pull secret", "vendor", &[BobInHisNamespace]),
    ("account", "default", EVERYONE),
    ("account", "builder", EVERYONE),
    ("account", "deployer", &[AliceAsDeploy, BobInHisNamespace]),
    ("account", "auditor", &[BobInHisNamespace]),
    ("claim", "scratch-disk", EVERYONE),
    ("claim", "releases", &[Alice, AliceAsDeploy, BobInHisNamespace]),
    // The class of `deploy` replaces the pod's own.
    ("class", "PREFIX-low", EVERYONE),
    ("class", "PREFIX-high", &[AliceAsDeploy]),
    ("class", "nodepool-webhook", &[AliceAsDeploy]),
    ("class", "system-node-critical", &[AliceAsDeploy]),
    ("toleration", "spot=yes", EVERYONE),
    ("toleration", "dedicated=ci", EVERYONE),
    ("toleration", "dedicated=tools", &[BobAsTools]),
    ("toleration", "dedicated", &[]),
    ("toleration", "node-role.kubernetes.io/control-plane", &[]),
    ("host path", "/srv/tools", &[BobAsTools]),
    ("host path", "/etc", &[]),
    ("image", "localhost/other", EVERYONE),
    ("image", "example.com/miner", &[]),
];

fn spec(alice: &str, prefix: &str) -> Value {
    let secret = |name: &str| json!({"name": name, "secret": {"secretName": name}});
    let tools = json!({
        "image": IMAGE, "imagePullSecrets": [{"name": "registry"}], "tolerations": [{"key": "dedicated", "value": "tools"}],
        "volumes": [secret("licence"), {"name": "tools", "hostPath": {"path": "/srv/tools"}}],
    });
    let deploy = json!({
        "serviceAccountName": "deployer", "priorityClassName": "system-cluster-critical",
        "containers": [{"name": "main", "image": IMAGE}],
        "volumes": [secret("deploy-key"), secret("ci-prod"), {"name": "r", "persistentVolumeClaim": {"claimName": "releases"}}],
    });
    json!({
        "allowedImages": ["localhost"], "allowedSecrets": ["ci-*"], "allowedServiceAccounts": ["builder"],
        "allowedPriorityClasses": [format!("{prefix}-low")], "allowedTolerations": ["spot", "dedicated=ci"],
        "labels": [
            pod_label("small"),
            {"name": "tools", "pod": tools},
            {"name": "deploy", "users": [{"kind": "User", "name": alice}], "pod": {"spec": deploy}},
            {"name": "scratch", "namespace": {}},
        ],
    })
}

fn push(pod: Value, list: &str, item: Value) -> Value {
    if pod.pointer(list).is_some() { with(pod, &format!("{list}/-"), item) } else { with(pod, list, json!([item])) }
}

/// Has the pod ask for `name`, in one of the ways in which it can.
fn ask(pod: Value, what: &str, name: &str, random: &mut StdRng) -> Value {
    let id = format!("v{}", random.random::<u32>());
    let volume = |pod, source: Value| push(pod, "/spec/volumes", with(source, "/name", id.as_str()));
    let container = *["/spec/containers/0", "/spec/initContainers/0"].choose(random).unwrap();
    match (what, random.random_range(0..5)) {
        ("secret", 0) => volume(pod, json!({"secret": {"secretName": name}})),
        ("secret", 1) => volume(pod, json!({"projected": {"sources": [{"secret": {"name": name}}]}})),
        ("secret", 2) => volume(pod, json!({"csi": {"driver": "a.example", "nodePublishSecretRef": {"name": name}}})),
        ("secret", 3) => push(pod, &format!("{container}/envFrom"), json!({"secretRef": {"name": name}})),
        ("secret", _) => {
            let variable = json!({"name": id, "valueFrom": {"secretKeyRef": {"name": name, "key": "k"}}});
            push(pod, &format!("{container}/env"), variable)
        }
        ("pull secret", _) => push(pod, "/spec/imagePullSecrets", json!({"name": name})),
        ("account", 0) => with(pod, "/spec/serviceAccount", name),
        ("account", _) => with(pod, "/spec/serviceAccountName", name),
        ("claim", 0 | 1) => {
            let claim = json!({
                "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}},
                "dataSource": {"kind": "PersistentVolumeClaim", "name": name},
            });
            volume(pod, json!({"ephemeral": {"volumeClaimTemplate": {"spec": claim}}}))
        }
        ("claim", _) => volume(pod, json!({"persistentVolumeClaim": {"claimName": name}})),
        ("class", _) => with(pod, "/spec/priorityClassName", name),
        ("toleration", _) => {
            let with_value = name.split_once('=').map(|(key, value)| json!({"key": key, "value": value}));
            push(pod, "/spec/tolerations", with_value.unwrap_or(json!({"key": name, "operator": "Exists"})))
        }
        ("host path", _) => volume(pod, json!({"hostPath": {"path": name}})),
        ("image", _) => with(pod, &format!("{container}/image"), name),
        _ => panic!("no way to ask for a {what}"),
    }
}

/// The names that a denial calls not allowed or somebody else's, of all that the list has.
fn blamed(reply: &Reply, prefix: &str) -> BTreeSet<String> {
    let names = GRANTED.iter().map(|(_, name, _)| name.replace("PREFIX", prefix));
    names
        .filter(|name| ["is", "belongs"].iter().any(|verb| reply.message().contains(&format!("{name:?} {verb} "))))
        .collect()
}

#[test]
fn a_pod_is_admitted_exactly_when_the_pool_grants_all_that_it_asks_for() {
    let lab = Lab::shared();
    let prefix = unique("class");
    let _classes = [("low", 1), ("high", 1000)].map(|(name, value)| {
        let metadata = json!({"name": format!("{prefix}-{name}")});
        lab.apply(&json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": metadata, "value": value}))
    });
    let name = unique("pool");
    // The injectors would take most of the time. Other tests show that their sidecars pass the lists.
    let pool = lab.unready_pool_beside(Neighbour::WITHOUT_INJECTORS, &name, spec(&format!("alice-{name}"), &prefix));
    pool.await_ready();
    let (alice, bob) = (Proxy::of(&pool.user("alice")), Proxy::of(&pool.user("bob")));
    let (admin, inside) = (Proxy::of(&lab.admin()), request_namespace(&pool.user("bob"), "scratch"));
    for namespace in [&pool.namespace, &inside] {
        let path = format!("/api/v1/namespaces/{namespace}");
        for account in ["builder", "deployer", "auditor"] {
            admin.post(&format!("{path}/serviceaccounts"), &json!({"metadata": {"name": account}})).ok();
        }
    }

    let (mut admitted, mut tried) = (0, BTreeSet::new());
    for seed in 0..PODS {
        let random = &mut StdRng::seed_from_u64(seed);
        let case = *EVERYONE.choose(random).unwrap();
        let (api, namespace, label) = match case {
            Bob => (&bob, &pool.namespace, random.random::<bool>().then_some("small")),
            BobAsTools => (&bob, &pool.namespace, Some("tools")),
            Alice => (&alice, &pool.namespace, random.random::<bool>().then_some("small")),
            AliceAsDeploy => (&alice, &pool.namespace, Some("deploy")),
            BobInHisNamespace => (&bob, &inside, None),
        };
        let mut pod = with(unplaced("p"), "/spec/initContainers", json!([{"name": "init", "image": IMAGE}]));
        pod = with(pod, "/metadata/labels/nodepool.dev~1label", label);
        let (mut asked, mut ungranted) = (BTreeSet::new(), BTreeSet::new());
        for _ in 0..random.random_range(1..=3) {
            let (what, name, granted) = *GRANTED.choose(random).unwrap();
            // A second account, class or image could take the first one's place.
            if asked.insert(what) || !["account", "class", "image"].contains(&what) {
                let name = name.replace("PREFIX", &prefix);
                pod = ask(pod, what, &name, random);
                tried.insert((what, name.clone()));
                ungranted.extend((!granted.contains(&case)).then_some(name));
            }
        }
        let reply = api.post(&format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), &pod);
        let told = format!("seed {seed}, {case:?}: {}\n{pod}", reply.message());
        assert_eq!((reply.succeeded(), blamed(&reply, &prefix)), (ungranted.is_empty(), ungranted), "{told}");
        if reply.succeeded() {
            admitted += 1;
            let priority = reply.body["spec"]["priority"].as_i64().unwrap();
            assert_eq!(priority, if case == AliceAsDeploy { 2_000_000_000 } else { priority.min(1) }, "{told}");
        }
    }
    assert_eq!(tried.len(), GRANTED.len());
    assert!((PODS / 4..PODS * 3 / 4).contains(&admitted), "{admitted} of {PODS} were admitted");
}

#[test]
fn a_service_is_admitted_exactly_when_it_is_within_its_labels_bounds() {
    let lab = Lab::shared();
    let labels = json!([
        {"name": "closed", "namespace": {"maxLoadBalancers": 0, "maxNodePorts": 3}},
        {"name": "roomy", "namespace": {}},
    ]);
    let pool = lab.pool(json!({"labels": labels}));
    let bob = pool.user("bob");
    let api = Proxy::of(&bob);
    let services = |namespace: &str| format!("/api/v1/namespaces/{namespace}/services?dryRun=All");
    // Where, whether a load balancer is granted, and how many node ports are.
    let places = [("closed", false, 3), ("roomy", true, 32)]
        .map(|(label, balancers, ports)| (services(&request_namespace(&bob, label)), balancers, ports));
    let service = |spec: &Value| json!({"metadata": {"name": "s"}, "spec": spec});
    api.post(&services(&pool.namespace), &service(&json!({"ports": [{"port": 80}]}))).fails("cannot create resource");
    let external = service(&json!({"ports": [{"port": 80}], "externalIPs": ["192.0.2.1"]}));
    eventually("the API server knows both namespaces", || {
        places.iter().all(|(path, ..)| api.post(path, &external).message().contains("externalIPs"))
    });

    let mut admitted = 0;
    for seed in 0..SERVICES {
        let random = &mut StdRng::seed_from_u64(seed);
        let (path, has_balancers, node_ports) = places.choose(random).unwrap();
        let kind = *["ClusterIP", "NodePort", "LoadBalancer"].choose(random).unwrap();
        let count = *[1, 2, 3, 4, 32, 33].choose(random).unwrap();
        let ports = (1..=count).map(|port| json!({"name": format!("p{port}"), "port": port})).collect::<Vec<_>>();
        let mut spec = json!({"type": kind, "ports": ports});
        let is_direct = kind == "LoadBalancer" && random.random_ratio(1, 3);
        if is_direct {
            spec["allocateLoadBalancerNodePorts"] = false.into();
        }
        if random.random_ratio(1, 4) {
            spec["externalIPs"] = json!([format!("192.0.2.{}", random.random_range(1..255))]);
        }
        let reason = if !spec["externalIPs"].is_blank() {
            "may not have externalIPs"
        } else if kind == "LoadBalancer" && !has_balancers {
            "services.loadbalancers=0"
        } else if kind != "ClusterIP" && !is_direct && count > *node_ports {
            "services.nodeports"
        } else {
            ""
        };
        let reply = api.post(path, &service(&spec));
        let is_right = reply.succeeded() == reason.is_empty() && reply.message().contains(reason);
        assert!(is_right, "seed {seed}: expected {reason:?}, got {:?} for {spec}", reply.message());
        admitted += u64::from(reply.succeeded());
    }
    assert!((SERVICES / 4..SERVICES * 3 / 4).contains(&admitted), "{admitted} of {SERVICES} were admitted");
}
