//! Exec credential plugins. `kube` would run one three times for each client, and never renew a certificate.

use std::{
    io::{self, IsTerminal},
    process::Stdio,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use nodepool::documents;
use nodepool::raw::Json;
use serde_json::json;
use tokio::process::Command;

/// Runs the plugin, puts what it issues into `user`, and returns when that expires.
pub async fn issue(plugin: &ExecConfig, user: &mut AuthInfo) -> Result<Option<Timestamp>> {
    let program = plugin.command.as_deref().context("the kubeconfig's credential plugin has no command")?;
    // Anything but a terminal on stdin is a job's input, which the plugin must not eat.
    let interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never) && io::stdin().is_terminal();
    if !interactive && plugin.interactive_mode == Some(ExecInteractiveMode::Always) {
        bail!("the credential plugin {program} needs a terminal, and stdin is not one");
    }
    let mut info =
        json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": interactive}});
    if let Some(cluster) = &plugin.cluster {
        info["spec"]["cluster"] = serde_json::to_value(cluster)?;
    }
    let child = Command::new(program)
        .args(plugin.args.iter().flatten())
        .envs(plugin.env.iter().flatten().filter_map(|entry| Some((entry.get("name")?, entry.get("value")?))))
        .env("KUBERNETES_EXEC_INFO", info.to_string())
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .with_context(|| format!("cannot run the credential plugin {program}; install it, or mend the kubeconfig"))?;
    let output = child.wait_with_output().await?;
    ensure!(output.status.success(), "the credential plugin {program} failed ({})", output.status);

    // A parser's complaint could quote the credential.
    let unreadable =
        || anyhow!("the credential plugin {program} printed no ExecCredential with a token or a certificate");
    let answer =
        documents::read(program, &output.stdout).ok().and_then(|all| all.into_iter().next()).ok_or_else(unreadable)?;
    let status = &answer.value["status"];
    let encoded = |field: &str| status[field].some_text().map(|pem| BASE64_STANDARD.encode(pem));
    user.token = status["token"].some_text().map(Into::into);
    if let (Some(certificate), Some(key)) = (encoded("clientCertificateData"), encoded("clientKeyData")) {
        (user.client_certificate_data, user.client_key_data) = (Some(certificate), Some(key.into()));
    } else if user.token.is_none() {
        return Err(unreadable());
    }
    Ok(status["expirationTimestamp"].text().parse().ok())
}
