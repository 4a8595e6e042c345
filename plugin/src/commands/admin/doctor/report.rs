//! What the checks find, and how it is printed.

use anyhow::Result;
use serde::Serialize;

use crate::cluster::ApiError;
use crate::console;

const AS_ADMIN: &str = "run doctor as a cluster admin";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Ok,
    Skipped,
    Warning,
    Failed,
}

/// One line of the output. Scripts rely on these fields.
#[derive(Default, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub status: Status,
    pub message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub mend: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The last stage that a launch passed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reached: Option<&'static str>,
}

/// What one check found.
#[derive(Default)]
pub struct CheckReport(pub Vec<Finding>);

impl CheckReport {
    pub fn add(&mut self, status: Status, message: impl Into<String>, mend: impl Into<String>) {
        self.0.push(Finding { status, message: message.into(), mend: mend.into(), ..Finding::default() });
    }

    pub fn fail(&mut self, message: impl Into<String>, mend: impl Into<String>) {
        self.add(Status::Failed, message, mend);
    }

    pub fn warn(&mut self, message: impl Into<String>, mend: impl Into<String>) {
        self.add(Status::Warning, message, mend);
    }

    /// Says what the caller has no right to check.
    pub fn skip(&mut self, message: impl Into<String>) {
        self.add(Status::Skipped, message, AS_ADMIN);
    }

    /// Says which label the last finding is about.
    pub fn of_label(&mut self, label: &str) {
        if let Some(last) = self.0.last_mut() {
            last.label = Some(label.to_owned());
        }
    }

    /// Says why a check could not be made.
    pub fn stumble(&mut self, error: &anyhow::Error) {
        if is_forbidden(error) {
            self.skip("you may not read what this needs");
        } else {
            self.fail(format!("could not be checked: {error:#}"), "see that the API server is well, and try again");
        }
    }

    /// Says that all is well, unless something else has been said.
    pub fn or_ok(mut self, message: impl Into<String>) -> Self {
        if self.0.is_empty() {
            self.add(Status::Ok, message, "");
        }
        self
    }

    /// The findings, under the name of their check.
    pub fn named(self, check: &'static str) -> Vec<Finding> {
        self.0.into_iter().map(|finding| Finding { check, ..finding }).collect()
    }
}

pub fn is_forbidden(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(ApiError::is_forbidden)
}

/// The first few of `names`, and how many more there are.
pub fn some_of<T: AsRef<str>>(names: &[T]) -> String {
    let shown: Vec<_> = names.iter().take(5).map(AsRef::as_ref).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

impl Finding {
    pub fn print(&self) -> Result<()> {
        let word = match self.status {
            Status::Ok => "ok",
            Status::Skipped => "skip",
            Status::Warning => "WARN",
            Status::Failed => "FAIL",
        };
        console::line(format!("{word:<4}  {:<12}  {}", self.check, self.message.replace('\n', " ")))?;
        if self.mend.is_empty() { Ok(()) } else { console::line(format!("{:20}To mend: {}", "", self.mend)) }
    }
}
