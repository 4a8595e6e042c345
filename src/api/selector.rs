//! A label selector, as Kubernetes writes one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

api_enum! { pub enum Operator { In, NotIn, Exists, DoesNotExist } }

api_struct! {
    pub struct Selector {
        /// Labels that must all be there, with these values.
        pub match_labels: BTreeMap<String, String>,
        /// Requirements that must all be met.
        pub match_expressions: Vec<Requirement>,
    }
}

/// What must be true of one label.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Requirement {
    /// The label's key.
    pub key: String,
    /// How the label is tested.
    pub operator: Operator,
    /// For `In` and `NotIn`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

impl Selector {
    /// Whether it selects an object with these labels.
    pub fn matches(&self, labels: &Value) -> bool {
        let meets = |Requirement { key, operator, values }: &Requirement| match operator {
            Operator::In => values.iter().any(|value| labels[key] == *value),
            Operator::NotIn => values.iter().all(|value| labels[key] != *value),
            Operator::Exists => labels[key].is_string(),
            Operator::DoesNotExist => !labels[key].is_string(),
        };
        self.match_labels.iter().all(|(key, value)| labels[key] == *value) && self.match_expressions.iter().all(meets)
    }
}
