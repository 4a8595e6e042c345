//! One webhook replica with the pool `ci`, and no server.

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use nodepool::{
    admission::{self, Review, Verdict},
    api::Pool,
    catalog::{Catalog, validate_pool},
    index::Index,
    json::Json,
    keys,
    kinds::Kind,
};
use serde_json::{Value, json};

use super::pods::with;

pub const KEEPER: &str = "system:serviceaccount:nodepool-system:nodepool-webhook";
pub const KUBEVIRT: &str = "system:serviceaccount:kubevirt:kubevirt-controller";
pub const REPLICASETS: &str = "system:serviceaccount:kube-system:replicaset-controller";
pub const IMAGE: &str = "debian:12";

pub struct Desk {
    pub index: Index,
    pub now: Timestamp,
    reviews: u32,
}

pub struct Answer {
    pub object: Value,
    pub verdict: Verdict,
}

pub fn pool(spec: &Value) -> Pool {
    let metadata = json!({"name": "ci", "uid": "pool-uid"});
    let pool =
        Pool::parse(&json!({"apiVersion": keys::API_VERSION, "kind": "Pool", "metadata": metadata, "spec": spec}))
            .unwrap();
    assert_eq!(validate_pool(&pool).errors, []);
    pool
}

/// `small` for everyone, `dind` for alice alone, and a label of each other kind.
pub fn labels() -> Value {
    json!([
        {"name": "small", "pod": {"image": IMAGE}},
        {"name": "dind", "users": [{"kind": "User", "name": "alice"}], "pod": {"image": "docker:dind", "privileged": true}},
        {"name": "scratch", "resources": {"requests": {"cpu": "2"}}, "namespace": {}},
        {"name": "guest", "vm": {"image": "quay.io/disks/debian:12"}},
    ])
}

/// A user's own pod.
pub fn pod(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {"containers": [{"name": "app", "image": IMAGE}]}})
}

pub fn labelled(object: Value, label: &str) -> Value {
    with(object, "/metadata/labels/nodepool.dev~1label", label)
}

/// A pod with a label and no image.
pub fn bare(name: &str, label: &str) -> Value {
    with(labelled(pod(name), label), "/spec/containers/0/image", Value::Null)
}

pub fn controlled(object: Value) -> Value {
    with(
        object,
        "/metadata/ownerReferences",
        json!([{"kind": "ReplicaSet", "name": "web", "uid": "rs", "controller": true}]),
    )
}

pub fn cpu(pod: Value, amount: &str) -> Value {
    with(pod, "/spec/containers/0/resources/requests/cpu", amount)
}

/// The pod once the keeper has opened its gate.
pub fn opened(pod: Value) -> Value {
    with(pod, "/spec/schedulingGates", Value::Null)
}

/// An AdmissionReview's request. Everyone is in the group `developers`.
pub fn request(user: &str, operation: &str, object: &Value) -> Value {
    let (group, _) = object["apiVersion"].text().split_once('/').unwrap_or_default();
    let plural = nodepool::object::resource("v1", object["kind"].some_text().unwrap_or("Pod")).plural;
    json!({
        "uid": "review",
        "operation": operation,
        "resource": {"group": group, "version": "v1", "resource": plural},
        "name": object["metadata"]["name"].text(),
        "namespace": object["metadata"]["namespace"].some_text().unwrap_or("ci"),
        "userInfo": {"username": user, "groups": ["developers", "system:authenticated"]},
        "object": object,
        "oldObject": null,
    })
}

fn parse(request: &Value) -> Review {
    Review::parse(json!({"request": request}).to_string().as_bytes()).unwrap()
}

impl Desk {
    /// The pool has [`labels`], unless `spec` gives others.
    pub fn new(spec: Value) -> Self {
        let mut desk = Self { index: Index::new(Catalog::default()), now: Timestamp::UNIX_EPOCH, reviews: 0 };
        desk.set_policy(spec);
        desk
    }

    pub fn set_policy(&mut self, mut spec: Value) {
        if spec["labels"].is_null() {
            spec["labels"] = labels();
        }
        self.index.edit_catalog(|catalog| catalog.put_pool(pool(&spec)));
    }

    /// Applies the response's patch as the API server would, and checks that it gives what `mutate` meant.
    pub fn mutate(&self, request: &Value) -> Answer {
        let mut review = parse(request);
        let verdict = admission::mutate(&self.index, &mut review);
        let response: Value = serde_json::from_str(&verdict.response(&review.uid)).unwrap();
        let mut object = request["object"].clone();
        if let Some(patch) = response["response"]["patch"].as_str() {
            let patch: json_patch::Patch = serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
            json_patch::patch(&mut object, &patch).unwrap_or_else(|error| panic!("{error}: {request}"));
        }
        let meant = parse(&with(request.clone(), "/object", object.clone())).object;
        assert!(!verdict.denials.is_empty() || meant == review.object, "the patch differs: {request}");
        Answer { object, verdict }
    }

    pub fn validate(&mut self, request: &Value) -> Answer {
        let review = parse(request);
        let decision = admission::validate(&self.index, &review);
        let verdict = decision.settle(&review, |claim, kept| self.index.claim(claim, kept, self.now));
        Answer { verdict, object: request["object"].clone() }
    }

    /// Both calls, with the name generated between them.
    pub fn admit(&mut self, mut request: Value) -> Answer {
        self.reviews += 1;
        request["uid"] = format!("review-{}", self.reviews).into();
        let mutated = self.mutate(&request);
        if !mutated.verdict.denials.is_empty() {
            return mutated;
        }
        request["object"] = mutated.object;
        let metadata = &request["object"]["metadata"];
        if let Some(stem) = metadata["generateName"].as_str().filter(|_| metadata["name"].is_null()) {
            request["object"]["metadata"]["name"] = format!("{stem}{}", self.reviews).into();
        }
        let mut answer = self.validate(&request);
        answer.verdict.warnings.extend(mutated.verdict.warnings);
        answer.verdict.patch = mutated.verdict.patch;
        answer
    }

    pub fn create(&mut self, user: &str, object: Value) -> Answer {
        let mut request = request(user, "CREATE", &object);
        request["object"] = object;
        self.admit(request)
    }

    pub fn update(&mut self, user: &str, old: &Value, new: Value) -> Answer {
        self.update_part("", user, old, new)
    }

    pub fn update_part(&mut self, subresource: &str, user: &str, old: &Value, new: Value) -> Answer {
        let mut request = request(user, "UPDATE", old);
        (request["subResource"], request["oldObject"], request["object"]) = (subresource.into(), old.clone(), new);
        self.admit(request)
    }

    /// Shows an object to the replica's watch.
    pub fn store(&mut self, object: &Value) {
        let kind = Kind::ALL.into_iter().find(|kind| object["kind"] == kind.name()).unwrap();
        assert!(self.index.apply(kind, &with(object.clone(), "/metadata/namespace", "ci"), self.now));
    }
}

impl Answer {
    #[track_caller]
    pub fn allowed(self) -> Value {
        assert_eq!(self.verdict.message(), "");
        self.object
    }

    /// The whole text of the denial.
    #[track_caller]
    pub fn denied(self) -> String {
        assert!(!self.verdict.denials.is_empty(), "should have been denied: {}", self.object);
        self.verdict.message()
    }

    /// The rule and the path of each denial.
    pub fn broken(self) -> Vec<String> {
        self.verdict.denials.iter().map(|denial| format!("{} {}", denial.rule, denial.path).trim().to_owned()).collect()
    }
}
