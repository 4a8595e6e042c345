//! Turns Nodepool's configuration and Senlin's profiles into Pools and PoolQuotas.
//!
//! ```text
//! files -> variables -> documents -> nodepool/ or senlin -> vet (the webhook's own checks) -> Import
//!                       every value is read through an Entry, which files what it finds in the Report
//! ```

mod entry;
mod nodepool;
mod options;
mod report;
mod senlin;
mod variables;
mod vet;

use std::collections::BTreeMap;

use entry::Entry;
pub use options::{Flavor, Options, SenlinOptions, subject};
use report::Report;
pub use report::{Finding, Severity};

use crate::api::{Pool, PoolQuota};
use crate::documents::{self, Dialect};

/// A file's name, for messages, and its contents.
#[derive(Clone, Debug)]
pub struct File {
    pub name: String,
    pub bytes: Vec<u8>,
}

/// What the configuration refers to outside its own files.
pub trait Surroundings {
    /// The value of an environment variable.
    fn variable(&self, name: &str) -> Option<String>;
    /// The file that the one called `from` names as `path`, or why it cannot be read.
    fn file(&self, from: &str, path: &str) -> Result<File, String>;
}

/// What could be imported, and everything that its owner should know.
#[derive(Debug, Default)]
pub struct Import {
    /// By kubeconfig context, since each may be another cluster.
    pub pools: BTreeMap<Option<String>, Vec<Pool>>,
    pub quotas: Vec<PoolQuota>,
    /// In the order of the files' names and lines.
    pub findings: Vec<Finding>,
}

/// Reads `files` as fragments of one configuration. Only a file that is not YAML is an error; the rest are findings.
pub fn import(files: &[File], options: &Options, surroundings: &dyn Surroundings) -> Result<Import, documents::Error> {
    let mut documents = Vec::new();
    for file in files {
        let text = variables::expand(&documents::decode(&file.name, &file.bytes)?, surroundings);
        documents.extend(documents::parse(&file.name, &text, Dialect::PyYaml)?);
    }
    let report = Report::default();
    let roots = documents.iter().map(|document| Entry::root(document, &report));
    let (profiles, configs): (Vec<_>, Vec<_>) = roots.partition(senlin::is_profile);

    let mut import = nodepool::convert(&configs, options, surroundings, &report);
    if let Some(pool) = senlin::convert(&profiles, options, &report) {
        import.pools.entry(None).or_default().push(pool);
    }
    if !import.pools.is_empty() {
        report.general(Severity::Note, LEASES);
        if options.users.is_empty() {
            report.general(Severity::Note, "only cluster admins can use these pools; name their users with --users");
        }
    }
    import.findings = report.finish();
    Ok(import)
}

const LEASES: &str = "a node now ends with its lease: 4h unless more is asked for, and 24h at most; see spec.lease";

impl Import {
    /// Every pool, whichever cluster it is for.
    pub fn all_pools(&self) -> impl Iterator<Item = &Pool> {
        self.pools.values().flatten()
    }

    /// The findings that are mistakes in the input.
    pub fn mistakes(&self) -> usize {
        self.findings.iter().filter(|finding| finding.severity == Severity::Mistake).count()
    }

    /// Every object, ready for `kubectl apply`, under a comment that names its context.
    pub fn to_yaml(&self) -> String {
        let pools = self.pools.iter().map(|(context, pools)| {
            let heading = context.as_ref().map_or("(the current one)".into(), |name| name.escape_debug().to_string());
            (heading, pools.iter().map(Pool::manifest).collect::<Vec<_>>())
        });
        let quotas = ("(all of them)".to_owned(), self.quotas.iter().map(PoolQuota::manifest).collect());
        let groups = pools.chain([quotas]).filter(|(_, objects)| !objects.is_empty());
        let texts = groups.map(|(name, objects)| format!("# context: {name}\n{}", documents::to_yaml_stream(&objects)));
        texts.collect::<Vec<_>>().join("---\n")
    }
}
