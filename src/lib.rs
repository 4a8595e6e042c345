//! Every type and decision of nodepool, as pure functions: no client, clock, async or I/O.
//!
//! ```text
//! Pool --offers--> Label --is asked for as--> Node: one Pod, VirtualMachine or NodeSandbox
//!  |  one namespace   |  a kind of node         |  born behind a gate, with all of its state on itself
//!  +- limits          +- its charge and grants  +- warm, leased to a holder, or a user's own workload
//!     (and PoolQuotas across pools)
//! ```
//!
//! [`admission`] fills a new node in and closes its gate. The [`keeper`] opens gates within the limits, and ends nodes.
//!
//! Each layer uses only those above it:
//!
//! | Layer | Holds |
//! |---|---|
//! | [`raw`] | Reading and patching raw JSON, and the keys that nodepool writes |
//! | [`values`] | Quantities, lengths of time and names |
//! | [`documents`] | YAML and JSON files |
//! | [`api`] | Pool, PoolQuota and NodeSandbox, and the table of kinds |
//! | [`node`] | The compact record of one workload |
//! | [`kind`] | What differs between a pod, a VM and a sandbox, behind one interface |
//! | [`policy`] | Offers, rules and limits |
//! | [`state`] | What the watches have shown |
//! | [`metering`] | Who used what, and the daily totals |
//! | [`provision`] | The objects that nodepool creates |
//! | [`admission`] | The two admission calls, and their preview |
//! | [`keeper`] | The plan |
//! | [`import`] | Zuul Nodepool's and Senlin's files |

pub mod admission;
pub mod api;
pub mod documents;
pub mod import;
pub mod keeper;
pub mod kind;
pub mod metering;
pub mod node;
pub mod policy;
pub mod provision;
pub mod raw;
pub mod state;
pub mod values;

// The paths and names of 0.1.0, which keep working.
#[doc(hidden)]
pub use {
    admission::preview,
    policy::{catalog, rules, template, usage},
    provision::{access, ask, pool_namespace as home},
    raw::{draft, json, keys, object},
    state::{index, snapshot},
    values::{Amounts, BadQuantity, BadSpan, Problem, Quantity, Span, amounts, names},
};

#[doc(hidden)]
pub mod kinds {
    pub use crate::{
        api::{Kind, NodeType},
        kind::{pod, vm},
    };

    pub mod sandbox {
        pub use crate::{kind::sandbox::*, provision::sandbox as furniture};
    }
}

#[doc(hidden)]
impl api::Kind {
    pub fn furniture(self, id: &str) -> String {
        self.dependent_name(id)
    }

    pub fn furniture_prefix(self) -> &'static str {
        self.dependent_prefix()
    }
}

#[doc(hidden)]
impl node::Node {
    pub fn is_furnished(&self) -> bool {
        self.is_provisioned()
    }
}
