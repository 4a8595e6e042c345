use anyhow::{Context, Result, ensure};
use nodepool::api::Subject;
use nodepool::documents;
use nodepool::import::subject;
use nodepool::raw::{Json, to_text, to_value};
use nodepool::values::names;
use serde_json::Value;

use crate::console;

const STARTER: &str = include_str!("../../../../manifests/examples/starter.yaml");

/// Print a starter pool, to edit and apply
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nodepool init > pool.yaml
  kubectl nodepool init --name team-a --users group:team-a,user:alice --image ubuntu:24.04 | kubectl apply -f -")]
pub struct Args {
    /// The name of the pool, and of its namespace
    #[arg(long, default_value = "ci")]
    name: String,
    /// The image of the label `small`
    #[arg(long, default_value = "debian:12")]
    image: String,
    /// Who may use it: user:NAME, or group:NAME or just NAME for a group
    #[arg(long, value_name = "WHO", value_delimiter = ',', default_value = "group:developers", value_parser = subject)]
    users: Vec<Subject>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        console::print(self.text()?)
    }

    /// The text is edited, and not the object, to keep its comments and layout.
    fn text(&self) -> Result<String> {
        ensure!(
            names::is_dns_label(&self.name),
            "{:?} cannot name a namespace; use lower-case letters, digits and dashes",
            self.name
        );
        let user = |who: &Subject| {
            let namespace = Some(&who.namespace).filter(|it| !it.is_empty());
            let namespace = namespace.map(|it| format!(", namespace: {}", to_text(it))).unwrap_or_default();
            format!("  - {{kind: {}, name: {}{namespace}}}\n", to_value(&who.kind).text(), to_text(&who.name))
        };
        Ok(STARTER
            .replacen("  name: ci\n", &format!("  name: {}\n", to_text(&self.name)), 1)
            .replacen("\"debian:12\"", &to_text(&self.image), 1)
            .replacen("  - {kind: Group, name: developers}\n", &self.users.iter().map(user).collect::<String>(), 1))
    }
}

pub fn starter() -> Result<Value> {
    let documents = documents::read("the starter pool", STARTER.as_bytes())?;
    Ok(documents.into_iter().next().context("the starter pool is empty")?.value)
}

#[cfg(test)]
mod tests {
    use nodepool::api::Pool;

    use super::*;

    #[test]
    fn every_flag_reaches_the_pool() {
        let users = ["user:a, b", "system:authenticated", "system:serviceaccount:ci:runner"];
        let users = users.map(|who| subject(who).unwrap()).into();
        let text = Args { name: "123".into(), image: "x: y".into(), users }.text().unwrap();
        let pool = Pool::parse(&documents::read("pool", text.as_bytes()).unwrap()[0].value).unwrap();
        assert_eq!(pool.name(), "123");
        assert!(pool.spec.private_workloads && pool.spec.allowed_secrets == Some(Vec::new()));
        assert_eq!(pool.spec.labels[0].pod.as_ref().unwrap().image, "x: y");
        let account = Subject::user("system:serviceaccount:ci:runner");
        assert_eq!(pool.spec.users, [Subject::user("a, b"), Subject::group("system:authenticated"), account]);
    }
}
