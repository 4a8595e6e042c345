//! What holds for any object, tried on seeded ones.

use nodepool::{
    Amounts, Quantity, Span, admission,
    json::Json,
    keys,
    kinds::Kind,
    preview::{self, Caller},
};
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use super::{
    desk::{Desk, IMAGE, KEEPER, KUBEVIRT, bare, controlled, labelled, labels, request},
    pods::{self, with},
    vms,
};

fn desks() -> Vec<Desk> {
    let main = json!({"name": "main", "image": IMAGE, "resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "1500m"}}, "env": [{"name": "A"}]});
    let spec = json!({
        "containers": [main, {"name": "helper", "image": IMAGE}], "initContainers": [{"name": "setup", "image": IMAGE}],
        "priorityClassName": "ci", "serviceAccountName": "runner", "automountServiceAccountToken": false,
        "tolerations": [{"key": "ci"}], "securityContext": {"fsGroup": 7},
    });
    let vm = json!({"image": "disk", "cpu": 2, "tolerations": [{"key": "ci"}], "disks": [{"name": "data", "size": "1Gi", "storageClass": "fast"}]});
    let mut labels = labels();
    labels.as_array_mut().unwrap().extend([
        json!({"name": "whole", "labels": {"a.io/b": "c"}, "dynamicLabels": {"id": "{request.id}"}, "pod": {"spec": spec}}),
        json!({"name": "sized", "resources": {"requests": {"memory": "64Mi"}, "limits": {"cpu": "250m", "a.io/gpu": 1}}, "pod": {"image": IMAGE}}),
        json!({"name": "disks", "annotations": {"a.io/b": "c"}, "vm": vm}),
    ]);
    let defaults = json!({"requests": {"cpu": "500m", "memory": "1Mi"}, "limits": {"cpu": "600m", "memory": "100Mi"}});
    let specs = [
        json!({}),
        json!({"defaults": defaults, "allowedImages": ["quay.io"], "maxNode": {"cpu": 4}, "limits": {"cpu": 9}}),
        json!({"defaults": defaults, "enforcement": "Warn"}),
    ];
    specs.map(|spec| Desk::new(with(spec, "/labels", labels.clone()))).into()
}

/// Pods, VMs and sandboxes, with and without labels, images, names and controllers.
fn workloads(random: &mut StdRng, count: usize) -> Vec<Value> {
    let sandbox = json!({"apiVersion": keys::API_VERSION, "kind": "NodeSandbox", "metadata": {"name": "s"}});
    let diskless = with(vms::own("v"), "/spec/template/spec/volumes", Value::Null);
    let make = |pod: Value| {
        let (mut object, labels) = match random.random_range(0..10) {
            0 => (sandbox.clone(), &["scratch"][..]),
            1 => (vms::own("v"), &["", "guest", "disks"][..]),
            2 => (diskless.clone(), &["guest", "disks"][..]),
            3 => (bare("p", "small"), &["small", "dind", "whole", "sized"][..]),
            4 => (with(pod, "/spec/containers/0/image", Value::Null), &["small", "whole", "sized"][..]),
            _ => (pod, &["", "small", "dind", "whole", "sized"][..]),
        };
        if let Some(label) = labels.choose(random).filter(|label| !label.is_empty()) {
            object = labelled(object, label);
        }
        if random.random_ratio(1, 4) {
            object = with(with(object, "/metadata/name", Value::Null), "/metadata/generateName", "job-");
        }
        if random.random_ratio(1, 4) { controlled(object) } else { object }
    };
    pods::seeded().take(count).map(make).collect()
}

fn pointers(value: &Value, at: &str, out: &mut Vec<String>) {
    let keys = value.entries().map(|(key, inner)| (key.replace('~', "~0").replace('/', "~1"), inner));
    for (step, inner) in keys.chain(value.items().iter().enumerate().map(|(index, item)| (index.to_string(), item))) {
        out.push(format!("{at}/{step}"));
        pointers(inner, &format!("{at}/{step}"), out);
    }
}

fn all_pointers(value: &Value) -> Vec<String> {
    let mut out = Vec::new();
    pointers(value, "", &mut out);
    out
}

#[test]
fn a_patch_applies_and_mutating_twice_changes_nothing() {
    let (mut random, mut desks) = (StdRng::seed_from_u64(2), desks());
    for object in workloads(&mut random, 500) {
        let desk = &mut desks[random.random_range(0..3)];
        let once = desk.mutate(&request("alice", "CREATE", &object)).allowed();
        assert_eq!(desk.mutate(&request("alice", "CREATE", &once)).verdict.patch, [], "{object}");
        assert_eq!(once.label(keys::POOL), Some("ci"));
        let denials = desk.create("alice", object.clone()).verdict.denials;
        assert!(denials.iter().all(|denial| denial.rule != admission::RESERVED), "{denials:?} {object}");
    }
}

#[test]
fn unknown_fields_survive() {
    let (mut random, desks) = (StdRng::seed_from_u64(3), desks());
    for mut object in workloads(&mut random, 200) {
        let is_struct = |at: &String| {
            object.pointer(at).unwrap().is_object()
                && !["labels", "annotations", "requests", "limits", "overhead"].iter().any(|map| at.ends_with(map))
        };
        let places: Vec<_> =
            all_pointers(&object).into_iter().filter(is_struct).map(|at| at + "/futureField").collect();
        let future = json!({"a/b": [1, {"c": null}], "big": u64::MAX});
        object = places.iter().fold(object, |object, at| with(object, at, future.clone()));
        let mutated = desks.choose(&mut random).unwrap().mutate(&request("alice", "CREATE", &object)).object;
        for at in &places {
            assert_eq!(mutated.pointer(at), Some(&future), "{at} of {object}");
        }
    }
}

#[test]
fn no_request_comes_out_above_its_limit_and_none_that_was_stated_changes() {
    let (mut random, desks) = (StdRng::seed_from_u64(4), desks());
    for object in workloads(&mut random, 400) {
        let mutated = desks[1].mutate(&request("alice", "CREATE", &object)).object;
        for at in all_pointers(&mutated).iter().filter(|at| at.ends_with("/resources")) {
            let [requests, limits] =
                ["requests", "limits"].map(|side| Amounts::from_json(&mutated.pointer(at).unwrap()[side]));
            assert!(limits.iter().all(|(resource, limit)| requests.of(resource) <= *limit), "{at} of {mutated}");
        }
        for at in all_pointers(&object).iter().filter(|at| at.contains("/requests/") || at.contains("/limits/")) {
            assert_eq!(mutated.pointer(at), object.pointer(at), "{at} of {object}");
        }
    }
}

#[test]
fn no_json_makes_admission_panic_or_patch_wrongly() {
    let junk = json!([null, true, -1, 1e300, u64::MAX, "", "é\u{0}", "9e99999", [], [[]], [null, 1], {}, {"0": {"-": 1}}, [{"name": 1}]]);
    let (mut random, mut desks) = (StdRng::seed_from_u64(5), desks());
    let pool = desks[0].index.catalog().pool("ci").unwrap().pool.clone();
    let mut objects = workloads(&mut random, 400);
    objects.extend(std::iter::repeat_n(pool.manifest(), 20));
    for (index, sound) in objects.into_iter().enumerate() {
        let desk = &mut desks[index % 3];
        let user = *["alice", "alice", KEEPER, KUBEVIRT].choose(&mut random).unwrap();
        let sound = if random.random() { desk.mutate(&request("alice", "CREATE", &sound)).object } else { sound };
        let mut broken = sound.clone();
        for _ in 0..random.random_range(1..4) {
            // The shorter of two, since the maps near the root are the ones that get written to.
            let places = all_pointers(&broken);
            let at = places.choose_multiple(&mut random, 2).min_by_key(|at| at.len()).unwrap();
            *broken.pointer_mut(at).unwrap() = junk.items().choose(&mut random).unwrap().clone();
        }
        for (operation, old, new) in
            [("CREATE", &Value::Null, &broken), ("UPDATE", &sound, &broken), ("UPDATE", &broken, &sound)]
        {
            let mut request = request(user, operation, &sound);
            (request["oldObject"], request["object"]) = (old.clone(), new.clone());
            desk.mutate(&request);
            desk.validate(&request);
        }
        preview::submit(&desk.index, &pool, &Caller::member(user), &broken);
        preview::audit(&desk.index, &pool, &broken);
        for kind in Kind::ALL {
            nodepool::node::Node::read(kind, &broken);
        }
    }
}

#[test]
fn quantities_and_spans_read_back_as_they_print() {
    let mut random = StdRng::seed_from_u64(6);
    for _ in 0..5000 {
        let suffix =
            ["", "n", "u", "m", "k", "M", "G", "E", "Ki", "Mi", "Gi", "Ei", "e3", "E-7"].choose(&mut random).unwrap();
        let (sign, digits) = (["", "-", "+"].choose(&mut random).unwrap(), random.random_range(1..9));
        let text = format!(
            "{sign}{}.{:03}{suffix}",
            random.random_range(0..10_u64.pow(digits)),
            random.random_range(0..8) * 125
        );
        let amount: Quantity = text.parse().unwrap();
        assert_eq!(amount.to_string().parse(), Ok(amount), "{text}");
        assert_eq!(amount + amount - amount, amount, "{text}");
        let span = Span(random.random::<u32>() >> random.random_range(0..32));
        assert_eq!(span.to_string().parse(), Ok(span));
    }
}
