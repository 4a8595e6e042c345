//! The policy in kubectl's `kuberc` file on which credential plugins may run.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use nodepool::raw::Json;

use crate::files;

/// Fails if the policy forbids `program`, or cannot be read. `flag` is the file that `--kuberc` names.
pub fn permit(program: &str, flag: Option<&Path>) -> Result<()> {
    let named = flag.map(PathBuf::from).or(env::var_os("KUBERC").filter(|it| !it.is_empty()).map(PathBuf::from));
    let usual = || env::home_dir().map(|home| home.join(".kube/kuberc")).filter(|path| path.exists());
    let is_on = |path: &PathBuf| path != Path::new("off") && !env::var("KUBECTL_KUBERC").is_ok_and(|it| it == "false");
    let Some(path) = named.or_else(usual).filter(is_on) else { return Ok(()) };
    let documents = files::objects(&[path])?;
    let Some(file) = documents.iter().find(|it| it.value["apiVersion"] == "kubectl.config.k8s.io/v1beta1") else {
        return Ok(());
    };
    // Names are looked up in PATH, and links are not followed. `name` is the older word for `command`.
    let is_listed = file.value["credentialPluginAllowlist"].items().iter().any(|entry| {
        let listed = entry["command"].some_text().unwrap_or(entry["name"].text());
        listed == program || which::which(listed).is_ok_and(|path| which::which(program) == Ok(path))
    });
    let place = file.locate("credentialPluginPolicy");
    match (file.value["credentialPluginPolicy"].text(), file.value["credentialPluginAllowlist"].is_null()) {
        ("" | "AllowAll", true) => {}
        ("DenyAll", true) => bail!("{place}: DenyAll forbids the credential plugin {program}"),
        ("Allowlist", false) => {
            ensure!(is_listed, "{place}: the credential plugin {program} is not in credentialPluginAllowlist");
        }
        _ => bail!(
            "{place}: credentialPluginPolicy must be AllowAll or DenyAll, or Allowlist with a credentialPluginAllowlist"
        ),
    }
    Ok(())
}
