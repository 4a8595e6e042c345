//! What an import has to tell: keys that were dropped or changed meaning, and mistakes.

use std::{cell::RefCell, fmt};

use crate::documents::Location;

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// The file is right, and something in it is dropped or works differently here.
    Note,
    /// The file is wrong, or a part of it cannot work.
    Mistake,
}

/// Something that the import has to say about its input.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    /// `None` if it is about the import as a whole.
    pub location: Option<Location>,
    pub severity: Severity,
    pub message: String,
}

/// One line, whatever the file held.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = &self.location {
            write!(f, "{location}: ")?;
        }
        f.write_str(if self.severity == Severity::Note { "note: " } else { "mistake: " })?;
        self.message.chars().try_for_each(|c| match c {
            '\n' => f.write_str(" "),
            _ if c.is_control() => write!(f, "{}", c.escape_default()),
            _ => write!(f, "{c}"),
        })
    }
}

#[derive(Default)]
pub struct Report {
    findings: RefCell<Vec<Finding>>,
    /// Mistakes that spoil the part which is being converted.
    refusals: RefCell<Vec<Finding>>,
}

impl Report {
    pub fn add(&self, location: Location, severity: Severity, message: String) {
        self.findings.borrow_mut().push(Finding { location: Some(location), severity, message });
    }

    pub fn general(&self, severity: Severity, message: impl Into<String>) {
        self.findings.borrow_mut().push(Finding { location: None, severity, message: message.into() });
    }

    pub fn refuse(&self, location: Location, message: String) {
        self.refusals.borrow_mut().push(Finding { location: Some(location), severity: Severity::Mistake, message });
    }

    /// Converts one part, such as `label "small"`. Any refusal inside leaves out that part, and no more.
    pub fn attempt<T>(&self, part: &str, convert: impl FnOnce() -> Option<T>) -> Option<T> {
        let outer = self.refusals.take();
        let converted = convert();
        let refusals = self.refusals.replace(outer);
        let converted = converted.filter(|_| refusals.is_empty());
        let explain = |found: Finding| Finding { message: format!("{part} is left out: {}", found.message), ..found };
        self.findings.borrow_mut().extend(refusals.into_iter().map(explain));
        converted
    }

    /// Whether the part which is being converted is lost already, so that further checks would only add noise.
    pub fn is_spoilt(&self) -> bool {
        !self.refusals.borrow().is_empty()
    }

    pub fn finish(self) -> Vec<Finding> {
        let mut findings = self.findings.into_inner();
        findings.extend(self.refusals.into_inner());
        findings.sort_by(|a, b| (a.location.is_none(), a).cmp(&(b.location.is_none(), b)));
        findings.dedup();
        findings
    }
}
