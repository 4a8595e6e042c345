use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use nodepool::admission::preview::{self, Caller, Change, Outcome};
use nodepool::api::Pool;
use nodepool::documents::Document;
use nodepool::raw::{Json, keys};
use nodepool::state::Index;
use serde_json::json;

use crate::cluster::Flags;
use crate::console;
use crate::exit::{Exit, FAILURE};
use crate::files;
use crate::output;
use crate::policy;

/// Who submits, unless --as says.
const SOMEONE: &str = "someone";

/// Show what admission would change and deny, by the server's own code and with no cluster
///
/// The caller is an ordinary user whom the pool admits, or the user of --as. With --as-group too, they have just those
/// groups. The exit code is 1 if anything is denied.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # In CI, before manifests are merged
  kubectl nodepool check --pools pools.yaml -f deploy/

  # What a label comes to
  kubectl nodepool check --pools pools.yaml --label dind -o yaml

  # Only the pools themselves
  kubectl nodepool check --pools pools.yaml")]
pub struct Args {
    /// A file or folder of Pools and PoolQuotas, or - for stdin; may be repeated. Default: the cluster's
    #[arg(long, value_name = "FILE")]
    pools: Vec<PathBuf>,
    /// A file or folder of pods, VMs and workloads with pod templates, or - for stdin; may be repeated
    #[arg(short, long, value_name = "FILE", required_unless_present_any = ["label", "pools"])]
    filename: Vec<PathBuf>,
    /// Check a request for this label instead
    #[arg(long, value_name = "LABEL", conflicts_with = "filename")]
    label: Option<String>,
    /// The pool to submit to. Default: the one with the object's namespace, else with its label
    #[arg(long, value_name = "POOL")]
    pool: Option<String>,
    /// With `warn`, a field that Kubernetes 1.34 lacks is only a warning, as it must be for a newer cluster
    #[arg(long, value_name = "MODE", default_value = "strict", value_parser = ["strict", "warn"])]
    validate: String,
    /// Print what would be stored, and not the explanation; several objects as a List
    #[arg(short, long, value_parser = ["json", "yaml"])]
    output: Option<String>,
}

/// One thing that was submitted, and what came of it.
struct Checked<'a> {
    subject: String,
    document: Option<&'a Document>,
    pool: &'a Pool,
    outcome: Outcome,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let from_stdin = self.pools.iter().chain(&self.filename).filter(|path| *path == Path::new("-")).count();
        ensure!(from_stdin <= 1, "stdin can be read only once; put the pools or the objects in a file");
        let index = Index::new(policy::load(&self.pools, flags).await?);
        let pools = policy::chosen(index.catalog(), self.pool.as_deref(), flags)?;
        let (caller, documents) = (caller(flags), files::objects(&self.filename)?);
        let mut checked = Vec::new();
        if let Some(label) = &self.label {
            let pool = offering(&pools, label)?;
            let outcome = preview::request(&index, pool, &caller, label);
            checked.push(Checked { subject: format!("label {label:?}"), document: None, pool, outcome });
        } else if self.filename.is_empty() {
            return pools.iter().try_for_each(|pool| console::line(format!("pool {:?} is valid", pool.name())));
        }
        let is_forced = self.pool.is_some() || flags.only_namespace().is_some();
        for document in &documents {
            checked.extend(submit(&index, &pools, is_forced, &caller, document)?);
        }
        if checked.is_empty() {
            let Some(first) = documents.first() else {
                let names: Vec<_> = self.filename.iter().map(|path| path.display().to_string()).collect();
                bail!("nothing was checked: there is no object in {}", names.join(", "));
            };
            let (kind, place) = (first.value["kind"].text(), first.locate("kind"));
            bail!("nothing was checked: every object was skipped, from the {kind} at {place} on");
        }

        for one in &mut checked {
            let Outcome { denials, warnings, .. } = &mut one.outcome;
            let excused = denials.extract_if(.., |it| it.rule == preview::UNKNOWN_FIELD && self.validate == "warn");
            warnings.extend(excused.map(|denial| denial.to_string()));
            self.report(one)?;
        }
        let admitted: Vec<_> =
            checked.iter().filter(|it| it.outcome.denials.is_empty()).map(|it| &it.outcome.object).collect();
        match (&self.output, &admitted[..]) {
            (None, _) | (_, []) => {}
            (Some(format), [only]) if checked.len() == 1 => output::document(only, format)?,
            (Some(format), _) => {
                output::document(&json!({"apiVersion": "v1", "kind": "List", "items": admitted}), format)?;
            }
        }
        Exit::quietly(if admitted.len() == checked.len() { 0 } else { FAILURE })
    }

    fn report(&self, Checked { subject, document, pool, outcome }: &Checked) -> Result<()> {
        let at = |path: &str| document.map(|it| format!("{}: ", it.locate(path))).unwrap_or_default();
        for warning in &outcome.warnings {
            console::warn(format!("{}{subject}: {warning}", at("")));
        }
        if !outcome.denials.is_empty() {
            let reasons =
                outcome.denials.iter().map(|denial| format!("  {}{denial}", at(&denial.path)).replace('\n', "\n    "));
            console::error(format!(
                "pool {:?} denies {subject}:\n{}",
                pool.name(),
                reasons.collect::<Vec<_>>().join("\n")
            ));
        } else if self.output.is_none() {
            console::line(format!("{}pool {:?} admits {subject}", at(""), pool.name()))?;
            let (ours, settings): (Vec<_>, Vec<_>) = outcome.changes.iter().partition(|change| change.bookkeeping);
            settings.into_iter().try_for_each(|change| console::line(format!("  {}", explain(change))))?;
            if !ours.is_empty() {
                console::line(format!("  sets {} fields of nodepool's own; see them with -o yaml", ours.len()))?;
            }
        }
        Ok(())
    }
}

/// One change by admission, in words.
pub fn explain(change: &Change) -> String {
    match &change.value {
        Some(value) => format!("sets {} to {value}", change.path),
        None => format!("removes {}", change.path),
    }
}

fn caller(flags: &Flags) -> Caller {
    let mut caller = Caller::member(flags.as_user.as_deref().unwrap_or(SOMEONE));
    caller.member = flags.as_group.is_empty();
    caller.user.groups.extend(flags.as_group.iter().cloned());
    caller
}

/// If no pool has the label, the one with the nearest is asked, so that its denial names that.
fn offering<'a>(pools: &[&'a Pool], label: &str) -> Result<&'a Pool> {
    let known = pools.iter().flat_map(|pool| &pool.spec.labels).map(|it| it.name.as_str());
    let with = |name: &str| pools.iter().find(|pool| pool.label(name).is_some());
    match with(label).or_else(|| with(nodepool::values::names::nearest(label, known)?)).or(pools.first()) {
        Some(pool) => Ok(pool),
        None => bail!("there are no pools; start one with `kubectl nodepool init`"),
    }
}

/// `None` for what no pool governs.
fn submit<'a>(
    index: &Index,
    pools: &[&'a Pool],
    is_forced: bool,
    caller: &Caller,
    document: &'a Document,
) -> Result<Option<Checked<'a>>> {
    let (object, place) = (&document.value, document.locate(""));
    let (kind, metadata) = (object["kind"].text(), &object["metadata"]);
    ensure!(!kind.is_empty(), "{place}: kind is required");
    if let Some((_, meant)) = policy::KINDS.iter().find(|(_, known)| *known != kind && known.eq_ignore_ascii_case(kind))
        && (preview::is_built_in(object) || *meant == "VirtualMachine")
    {
        bail!("{place}: there is no kind {kind:?}; did you mean {meant:?}?");
    }
    let subject = format!("{kind} {:?}", metadata["name"].some_text().unwrap_or(metadata["generateName"].text()));
    let namespace = metadata["namespace"].some_text().filter(|_| !is_forced);
    let owner = namespace.and_then(|namespace| pools.iter().find(|pool| pool.namespace() == namespace));
    let template = object.pointer("/spec/jobTemplate/spec/template").or(object.pointer("/spec/template"));
    let label = object.label(keys::LABEL).or_else(|| template?.label(keys::LABEL));
    let pool = owner.map_or_else(|| offering(pools, label.unwrap_or_default()), |pool| Ok(*pool))?;
    let Some(outcome) = preview::submit(index, pool, caller, object) else {
        console::note(format!("{place}: skipping {subject}, which is no pod or VM and has no pod template"));
        return Ok(None);
    };
    match (namespace, owner) {
        (Some(namespace), None) => {
            console::warn(format!(
                "{place}: skipping {subject}, since no pool has the namespace {namespace:?}; --pool overrides it"
            ));
            Ok(None)
        }
        (None, _) if pools.len() > 1 && label.is_none() => {
            bail!("{place}: {subject} names no namespace or label; choose its pool with --pool")
        }
        _ => Ok(Some(Checked { subject, document: Some(document), pool, outcome })),
    }
}
