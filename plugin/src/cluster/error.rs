//! What a call to the API server can end in, worded with the way out.

use kube::core::{Status, response::StatusDetails};
use nodepool::admission::QUOTA;

use super::wording;

/// Why a call failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    /// The server answered, and said no.
    #[error("{}", explain(.0))]
    Refused(Box<Status>),
    /// No answer came, so a write may or may not have happened.
    #[error("cannot reach the API server at {server}: {cause}")]
    Unreachable { server: String, cause: String },
    /// Nothing was sent.
    #[error("{0}")]
    Unsent(String),
}

impl ApiError {
    /// The error of an answer with this code and body.
    pub fn refused(code: u16, body: &[u8]) -> Self {
        let mut status: Status = serde_json::from_slice(body).unwrap_or_default();
        if status.message.is_empty() {
            status.message = format!("HTTP {code}: {:.300}", String::from_utf8_lossy(body).trim());
        }
        Self::Refused(status.with_code(code).boxed())
    }

    pub fn code(&self) -> Option<u16> {
        if let Self::Refused(status) = self { Some(status.code) } else { None }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    /// Whether RBAC forbade a create. It has seen only the collection, while admission names the object or a cause.
    pub fn is_create_unauthorized(&self) -> bool {
        let of_kind = |it: &StatusDetails| !it.kind.is_empty() && it.name.is_empty() && it.causes.is_empty();
        matches!(self, Self::Refused(status) if status.code == 403 && status.details.as_ref().is_some_and(of_kind))
    }

    /// Whether our webhook found no room for the object as a whole.
    pub fn is_no_room(&self) -> bool {
        self.is_denied(QUOTA, Some(""))
    }

    /// Whether our webhook denied the object by the rule of this ID, and at this field if one is given.
    pub fn is_denied(&self, rule: &str, field: Option<&str>) -> bool {
        let Self::Refused(status) = self else { return false };
        match status.details.as_ref().map_or(&[][..], |details| &details.causes) {
            [] => status.code == 403 && wording::is_denial_of_0_1_0(&status.message, rule),
            causes => causes.iter().any(|it| it.reason == rule && field.is_none_or(|field| it.field == field)),
        }
    }

    /// Whether the same call may well succeed in a moment.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Unreachable { .. }) || matches!(self.code(), Some(429 | 500..))
    }
}

/// The text of a refusal. Its wording chooses only what is shown.
fn explain(Status { code, message, .. }: &Status) -> String {
    if *code == 401 {
        return "the API server does not accept your credentials; log in again, or check --context and --token".into();
    }
    if message.contains("failed calling webhook") && message.contains("nodepool.dev") {
        return format!(
            "the nodepool webhook is not answering, so nothing can start in its pools.\n\
             Try again shortly, or ask an admin to run `kubectl nodepool doctor`. The API server said: {message}"
        );
    }
    // Our own denials are whole sentences, and need no introduction.
    match message.split_once("nodepool.dev\" denied the request: ") {
        Some((_, denial)) => denial.to_owned(),
        None => message.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn said(code: u16, message: &str) -> String {
        ApiError::refused(code, serde_json::json!({"message": message}).to_string().as_bytes()).to_string()
    }

    #[test]
    fn our_denials_lose_their_preamble_and_others_keep_theirs() {
        assert_eq!(said(403, r#"admission webhook "validate.nodepool.dev" denied the request: no room"#), "no room");
        let foreign = r#"admission webhook "policy.example.com" denied the request: no"#;
        assert_eq!(said(403, foreign), foreign);
    }

    #[test]
    fn a_webhook_that_is_down_points_to_doctor() {
        let text = said(500, r#"Internal error occurred: failed calling webhook "mutate.nodepool.dev": EOF"#);
        assert!(text.contains("kubectl nodepool doctor"), "{text}");
    }
}
