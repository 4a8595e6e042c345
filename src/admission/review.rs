//! The AdmissionReview envelope, in and out.

use base64::{Engine, prelude::BASE64_STANDARD};
use json_patch::PatchOperation;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Value, json, value::RawValue};

use super::sender;
use crate::api::{Kind, User};
use crate::policy::{Violation, rules::Unsent};
use crate::raw::{decode, keys, to_text};

/// The API server takes requests of 3 MiB, and a review of an update carries the object twice.
pub const MAX_REVIEW_BYTES: usize = 8 << 20;
/// Far more than an identity provider puts into a token.
const MAX_USER_BYTES: usize = 256 << 10;
const LARGE_USER: &str = "the user's name and groups take more than 256 KiB";
/// Denials and warnings past this many are only counted.
const MAX_SHOWN: usize = 50;

/// What the API server is asked to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    #[default]
    Create,
    Update,
    Delete,
    Connect,
}

/// The group and the plural of what is reviewed.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Resource {
    pub group: String,
    pub resource: String,
}

/// The request of an AdmissionReview, less what no rule reads.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    pub uid: String,
    pub operation: Operation,
    pub resource: Resource,
    #[serde(default)]
    pub sub_resource: String,
    #[serde(default)]
    pub name: String,
    /// The object's own may be empty.
    #[serde(default)]
    pub namespace: String,
    #[serde(rename = "userInfo", deserialize_with = "user")]
    pub user: User,
    #[serde(default, deserialize_with = "object")]
    pub object: Value,
    #[serde(default, deserialize_with = "object")]
    pub old_object: Value,
    #[serde(default)]
    pub dry_run: Option<bool>,
    /// Offline only: take the user for one of the pool's, whatever their groups.
    #[serde(skip)]
    pub member: bool,
    /// The API server's authorizer takes the user for an admin of the cluster. It says so by the route that it calls.
    #[serde(skip)]
    pub administrator: bool,
    /// The first container that the sender wrote, where only a new pod's managed fields can tell.
    #[serde(skip)]
    pub first_sent_container: Option<String>,
    /// What the sender of a new pod left out, by the same record.
    #[serde(skip)]
    pub unsent: Unsent,
}

fn object<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    decode::object(deserializer, decode::MAX_WEIGHT)
}

fn user<'de, D: Deserializer<'de>>(deserializer: D) -> Result<User, D::Error> {
    let text = <&RawValue>::deserialize(deserializer)?.get();
    if text.len() > MAX_USER_BYTES {
        return Err(Error::custom(LARGE_USER));
    }
    serde_json::from_str(text).map_err(|_| Error::custom("not a user"))
}

/// What a review is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Workload(Kind),
    /// Exec, attach, port-forward, proxy or eviction: the review has the pod's name, but not the pod.
    Entry,
    /// A VirtualMachineInstance.
    Instance,
    /// A NetworkPolicy, an Ingress or a Service.
    Network,
    /// Something with a pod template.
    Template,
    Namespace,
    Pool,
    Quota,
    Other,
}

/// Why a body is not a review.
#[derive(Debug, thiserror::Error)]
#[error("nodepool cannot read this review: {message}")]
pub struct BadReview {
    /// Without it, the API server would not show our answer.
    pub uid: Option<String>,
    message: String,
}

#[derive(Deserialize)]
struct Envelope<T> {
    request: T,
}

impl Review {
    /// Reads the body of a call, within bounds on its size and weight.
    pub fn parse(body: &[u8]) -> Result<Self, BadReview> {
        #[derive(Deserialize)]
        struct Uid {
            uid: String,
        }
        let bad = |message: String| BadReview {
            uid: serde_json::from_slice::<Envelope<Uid>>(body).ok().map(|envelope| envelope.request.uid),
            message,
        };
        if body.len() > MAX_REVIEW_BYTES {
            return Err(bad(format!("it is larger than {} MiB", MAX_REVIEW_BYTES >> 20)));
        }
        // Only the kind and place of an error are told: its text may quote the object, and objects hold secrets.
        let mut review: Self =
            serde_json::from_slice::<Envelope<Self>>(body).map(|envelope| envelope.request).map_err(|error| {
                let what = match error.to_string() {
                    text if text.starts_with("recursion limit") => "it is nested more than 127 deep",
                    text if text.starts_with(decode::TOO_HEAVY) => &format!("{}; make it smaller", decode::TOO_HEAVY),
                    text if text.starts_with(LARGE_USER) => LARGE_USER,
                    _ if error.is_data() => "it is not an admission.k8s.io/v1 AdmissionReview",
                    _ => "it is not JSON",
                };
                bad(format!("{what} (line {}, column {})", error.line(), error.column()))
            })?;
        if matches!(review.operation, Operation::Create | Operation::Update) && !review.object.is_object() {
            return Err(bad("request.object is missing".into()));
        }
        if review.operation == Operation::Create {
            review.first_sent_container = sender::first_container(&review.object, body);
            review.unsent = sender::unsent(&review.object, body);
        }
        Ok(review)
    }

    /// What it is about.
    pub fn target(&self) -> Target {
        let Resource { group, resource } = &self.resource;
        match (group.as_str(), resource.as_str(), self.sub_resource.as_str()) {
            ("", "pods", "exec" | "attach" | "portforward" | "proxy" | "eviction") => Target::Entry,
            ("", "pods", "binding") => Target::Other,
            ("", "namespaces", "") => Target::Namespace,
            ("kubevirt.io", "virtualmachineinstances", "") => Target::Instance,
            (keys::GROUP, "pools", "") => Target::Pool,
            (keys::GROUP, "poolquotas", "") => Target::Quota,
            ("networking.k8s.io", "networkpolicies" | "ingresses", "") | ("", "services", "") => Target::Network,
            ("apps" | "batch", _, "") | ("", "replicationcontrollers", "") => Target::Template,
            _ => Kind::served_as(group, resource).map_or(Target::Other, Target::Workload),
        }
    }

    /// Whether nothing will be stored.
    pub fn is_dry_run(&self) -> bool {
        self.dry_run == Some(true)
    }
}

/// The answer to a review. It is allowed if there is no denial.
#[derive(Debug, Default)]
pub struct Verdict {
    pub denials: Vec<Violation>,
    pub warnings: Vec<String>,
    pub patch: Vec<PatchOperation>,
}

impl Verdict {
    /// Every reason, one a line.
    pub fn message(&self) -> String {
        let mut lines: Vec<_> = self.denials.iter().take(MAX_SHOWN).map(ToString::to_string).collect();
        if self.denials.len() > MAX_SHOWN {
            lines.push(format!("and {} more", self.denials.len() - MAX_SHOWN));
        }
        if lines.len() > 1 {
            format!("{} reasons:\n- {}", self.denials.len(), lines.join("\n- "))
        } else {
            lines.concat()
        }
    }

    /// The AdmissionReview to send back.
    pub fn response(&self, uid: &str) -> String {
        let mut response = json!({"uid": uid, "allowed": self.denials.is_empty()});
        if let Some(first) = self.denials.first() {
            let (code, reason) = if first.rule == super::INVALID { (400, "BadRequest") } else { (403, "Forbidden") };
            // A client tells denials apart by these, and not by their wording.
            let causes = self.denials.iter().take(MAX_SHOWN).map(|it| json!({"reason": it.rule, "field": it.path}));
            let details = json!({"causes": causes.collect::<Vec<_>>()});
            response["status"] = json!({"code": code, "reason": reason, "message": self.message(), "details": details});
        } else if !self.patch.is_empty() {
            response["patchType"] = "JSONPatch".into();
            response["patch"] = BASE64_STANDARD.encode(to_text(&self.patch)).into();
        }
        if !self.warnings.is_empty() {
            // A warning travels in an HTTP header.
            response["warnings"] =
                self.warnings.iter().take(MAX_SHOWN).map(|text| text.replace(char::is_control, " ")).collect();
        }
        format!(r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{response}}}"#)
    }
}
