//! Whose workload a controller's pod is, in a pool that shares fairly.
//!
//! The API server shows a webhook only the controller. So whoever writes a pod template is stamped into it, and the
//! controller copies that into each pod. A template that was stored before the stamping began may say anything, so the
//! stamp has the namespace's **seal**: a random value that did not exist until every write came here.
//!
//! The author is only who the pod counts for. What it may do is still judged by who sent it.

use serde_json::Value;

use super::{Context, Operation, Review, Target, Verdict};
use crate::api::{Sharing, User};
use crate::node::decoded;
use crate::raw::{Draft, FieldPath, Json, keys};
use crate::state::{Index, abridge};

/// Kubernetes' controllers that copy a template as it is: into a pod, a ReplicaSet or a Job.
const COPIERS: [&str; 7] = ["replicaset", "replication", "statefulset", "daemon-set", "job", "deployment", "cronjob"];
const STAMP: [&str; 3] = [keys::CREATOR, keys::GROUPS, keys::SEALED];

/// Narrower than [`User::is_built_in_controller`]: an add-on in `kube-system` may copy what nobody has stamped.
fn is_copier(user: &User) -> bool {
    let account = user.username.strip_prefix("system:serviceaccount:kube-system:");
    user.username == "system:kube-controller-manager"
        || account.and_then(|name| name.strip_suffix("-controller")).is_some_and(|name| COPIERS.contains(&name))
}

fn is_fair(index: &Index, namespace: &str) -> bool {
    index.catalog().pool_in(namespace).is_some_and(|policy| policy.pool.spec.sharing == Sharing::Fair)
}

/// The seal of a namespace whose pool shares fairly, once it has one.
pub fn seal<'a>(index: &'a Index, namespace: &str) -> Option<&'a str> {
    index.snapshot().namespaces.get(namespace)?.seal.as_deref().filter(|_| is_fair(index, namespace))
}

/// Whether a stamp would be written or believed, if only the seal were known.
pub fn awaits_seal(index: &Index, review: &Review) -> bool {
    let has_stamp = || {
        review.object.annotation(keys::SEALED).is_some() && is_copier(&review.user) && is_fair(index, &review.namespace)
    };
    (review.target() == Target::Template || has_stamp()) && seal(index, &review.namespace).is_none()
}

impl Context<'_> {
    /// The author of the template that this new pod was made from, if its stamp can be believed.
    pub(super) fn author(&self, pod: &Value) -> Option<User> {
        let is_sealed = pod.annotation(keys::SEALED) == Some(self.seal?) && is_copier(self.user);
        let username = pod.annotation(keys::CREATOR).filter(|_| is_sealed)?.to_owned();
        Some(User { username, groups: decoded(pod, keys::GROUPS).unwrap_or_default() })
    }
}

/// Stamps the sender into a new or changed pod template. One that is otherwise unchanged keeps the stamp that it had, or
/// applying it again would start a rollout, and a Job could not be replaced at all.
pub fn stamp(index: &Index, review: &mut Review) -> Verdict {
    let path: FieldPath = match review.resource.resource.as_str() {
        "cronjobs" => &["spec", "jobTemplate", "spec", "template"],
        _ => &["spec", "template"],
    };
    let [old, new] = [&review.old_object, &review.object].map(|it| path.iter().fold(it, |value, key| &value[key]));
    // A Deployment would not know its ReplicaSet again, and make more for ever.
    if is_copier(&review.user) || !new.is_object() {
        return Verdict::default();
    }
    let (user, mut warnings) = (&review.user, Vec::new());
    let values = if review.operation == Operation::Update && differ_only_in_stamp(old, new) {
        STAMP.map(|key| old.annotation(key).map(str::to_owned))
    } else if let Some(seal) = seal(index, &review.namespace) {
        [user.username.clone(), abridge::stamped_groups(&user.groups, index.catalog()), seal.to_owned()].map(Some)
    } else {
        let warning = "its pods will count for nobody, since the namespace is not set up for fair sharing yet; \
                       create it again, or restart its rollout";
        warnings.extend(is_fair(index, &review.namespace).then(|| warning.to_owned()));
        STAMP.map(|_| None)
    };
    let mut draft = Draft::new(review.object.take());
    for (key, value) in STAMP.into_iter().zip(values) {
        draft.put(&[path, &["metadata", "annotations", key]].concat(), value);
    }
    let mut verdict = Verdict { warnings, ..Verdict::default() };
    (review.object, verdict.patch) = draft.finish();
    verdict
}

fn differ_only_in_stamp(old: &Value, new: &Value) -> bool {
    fn rest<'a>(map: &'a Value, ours: &'a [&str]) -> impl Iterator<Item = (&'a str, &'a Value)> {
        map.entries().filter(|(key, value)| !ours.contains(key) && !value.is_null())
    }
    let agree = |one: &Value, other: &Value, ours| {
        rest(one, ours).all(|(key, value)| other[key] == *value)
            && rest(other, ours).all(|(key, _)| !one[key].is_null())
    };
    let [was, is] = [old, new].map(|template| &template["metadata"]);
    old["spec"] == new["spec"]
        && agree(was, is, &["annotations"])
        && agree(&was["annotations"], &is["annotations"], &STAMP)
}
