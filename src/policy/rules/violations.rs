//! Where the rules write what they find.

use std::fmt;

use super::{Grants, Violation};

/// Of text, which is some thousands of violations. Without a bound, a workload's faults could outweigh it.
const ROOM: usize = 512 << 10;
pub const TOO_MANY: &str = "breaks more rules than can be listed; mend the others first";

/// What the rules have found in one workload, within a bound on its size.
pub struct Violations<'a> {
    /// The rule that is writing.
    pub rule: &'static str,
    pub list: Vec<Violation>,
    grants: Option<&'a Grants>,
    /// `None` once a violation has not fitted.
    room: Option<usize>,
}

impl<'a> Violations<'a> {
    pub fn new(grants: Option<&'a Grants>) -> Self {
        Self { rule: "", list: Vec::new(), grants, room: Some(ROOM) }
    }

    pub fn is_full(&self) -> bool {
        self.room.is_none()
    }

    /// Whether the label grants privilege to the container of this name.
    pub fn grants_container(&self, name: &str) -> bool {
        self.grants.is_some_and(|grants| grants.has_container(name))
    }

    /// A violation that no label can excuse.
    pub fn deny(&mut self, path: impl Into<String>, message: impl Into<String>) {
        self.add(Violation::new(self.rule, path, message));
    }

    /// A violation that is excused if the label's own workload has one with the same `grant`.
    pub fn unless_granted(&mut self, grant: &str, path: impl Into<String>, message: impl fmt::Display) {
        let violation = Violation::new(self.rule, path, format!("{message}, or use a label that grants it"));
        self.add(Violation { grant: Some(grant.to_owned()), ..violation });
    }

    fn add(&mut self, violation: Violation) {
        let Some(room) = self.room else { return };
        if !self.grants.is_some_and(|grants| grants.excuse(&violation)) {
            self.room = room.checked_sub(violation.path.len() + violation.message.len());
            self.list.push(if self.is_full() { Violation::new(self.rule, "spec", TOO_MANY) } else { violation });
        }
    }
}
