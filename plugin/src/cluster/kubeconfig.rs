//! From flags, kubeconfig files or a pod's own account to the settings of one connection, by kubectl's rules.

use std::{env, path::PathBuf};

use anyhow::{Context as _, Result, anyhow, bail};
use kube::{
    Config,
    config::{AuthInfo, Cluster, ExecAuthCluster, Kubeconfig},
};
use nodepool::values::names;

use super::{Flags, proxy};

/// The files in force, merged. A file of KUBECONFIG that is missing is skipped.
pub fn read(flags: &Flags) -> Result<Kubeconfig> {
    let paths: Vec<PathBuf> = match (&flags.kubeconfig, env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
        (Some(path), _) => vec![path.clone()],
        (None, Some(list)) => env::split_paths(&list).filter(|path| path.exists()).collect(),
        (None, None) => {
            env::home_dir().map(|home| home.join(".kube/config")).into_iter().filter(|path| path.exists()).collect()
        }
    };
    paths.iter().try_fold(Kubeconfig::default(), |merged, path| {
        // Only the first line: the rest quotes the file, which holds credentials.
        let mut next = Kubeconfig::read_from(path).map_err(|error| {
            anyhow!(
                "cannot read the kubeconfig {}: {}",
                path.display(),
                error.to_string().lines().next().unwrap_or_default()
            )
        })?;
        next.current_context = next.current_context.filter(|name| !name.is_empty());
        merged.merge(next).with_context(|| format!("cannot merge the kubeconfig {}", path.display()))
    })
}

/// The settings for a context, or for none if the flags or the pod say enough.
pub fn resolve(file: &Kubeconfig, context: Option<&str>, flags: &Flags) -> Result<Config> {
    let context = context.map(|name| named("context", name, file.contexts.iter().map(|it| (&it.name, &it.context))));
    let context = context.transpose()?.unwrap_or_default();
    let cluster_name = flags.cluster.as_ref().or(Some(&context.cluster).filter(|name| !name.is_empty()));
    let clusters = file.clusters.iter().map(|it| (&it.name, &it.cluster));
    let mut cluster = cluster_name.map(|name| named("cluster", name, clusters)).transpose()?.unwrap_or_default();
    let users = || file.auth_infos.iter().map(|it| (&it.name, &it.auth_info));
    let mut user = match (&flags.user, &context.user) {
        (Some(name), _) => named("user", name, users())?,
        (None, Some(name)) => named("user", name, users()).unwrap_or_default(),
        (None, None) => AuthInfo::default(),
    };
    override_cluster(&mut cluster, flags);

    let mut config = if cluster.server.as_ref().is_some_and(|server| !server.is_empty()) {
        override_user(&mut user, flags)?;
        settings(&cluster, user).context("cannot use the kubeconfig")?
    } else {
        let Ok(mut config) = Config::incluster() else {
            bail!("no cluster is configured; set KUBECONFIG, or pass --kubeconfig, --context or --server");
        };
        override_user(&mut config.auth_info, flags)?;
        config
    };
    config.disable_compression |= flags.disable_compression;
    config.default_retry = false;
    Ok(config)
}

fn named<'a, T: Clone + Default + 'a>(
    what: &str,
    name: &str,
    entries: impl Iterator<Item = (&'a String, &'a Option<T>)> + Clone,
) -> Result<T> {
    if let Some((_, entry)) = entries.clone().find(|(known, _)| *known == name) {
        return Ok(entry.clone().unwrap_or_default());
    }
    let listing = format!("see `kubectl config get-{what}s`");
    bail!("the kubeconfig has no {what} {name:?}; {}", names::way_out(name, entries.map(|it| it.0.as_str()), &listing))
}

fn override_cluster(cluster: &mut Cluster, flags: &Flags) {
    if let Some(server) = &flags.server {
        cluster.server = Some(if server.contains("://") { server.clone() } else { format!("https://{server}") });
        cluster.tls_server_name = None;
    }
    if flags.certificate_authority.is_some() || flags.insecure_skip_tls_verify == Some(true) {
        cluster.certificate_authority.clone_from(&flags.certificate_authority);
        cluster.certificate_authority_data = None;
        cluster.insecure_skip_tls_verify = None;
    }
    cluster.insecure_skip_tls_verify = flags.insecure_skip_tls_verify.or(cluster.insecure_skip_tls_verify);
    cluster.tls_server_name = flags.tls_server_name.clone().or(cluster.tls_server_name.take());
}

fn override_user(user: &mut AuthInfo, flags: &Flags) -> Result<()> {
    if let Some(token) = &flags.token {
        // Nothing else is sent: the API server would go by a client certificate, and the token would mean nothing.
        *user = AuthInfo { token: Some(token.clone().into()), ..AuthInfo::default() };
    }
    if flags.client_certificate.is_some() {
        (user.client_certificate, user.client_certificate_data) = (flags.client_certificate.clone(), None);
    }
    if flags.client_key.is_some() {
        (user.client_key, user.client_key_data) = (flags.client_key.clone(), None);
    }
    user.impersonate = flags.as_user.clone().or(user.impersonate.take());
    user.impersonate_uid = flags.as_uid.clone().or(user.impersonate_uid.take());
    if !flags.as_group.is_empty() {
        user.impersonate_groups = Some(flags.as_group.clone());
    }
    for (key, value) in &flags.as_user_extra {
        user.impersonate_user_extra.get_or_insert_default().entry(key.clone()).or_default().push(value.clone());
    }
    let more = !flags.as_group.is_empty() || !flags.as_user_extra.is_empty() || flags.as_uid.is_some();
    if more && user.impersonate.is_none() {
        bail!("--as-group, --as-uid and --as-user-extra need a user; add --as");
    }
    Ok(())
}

/// Not `kube`'s own conversion, which applies its rules for proxies and fails on a `NO_PROXY` that kubectl takes.
fn settings(cluster: &Cluster, mut user: AuthInfo) -> Result<Config> {
    let mut server = cluster.server.clone().unwrap_or_default();
    if !server.contains("://") {
        // kubectl takes this for plain HTTP, and keeps the credentials back.
        (server, user) = (format!("http://{server}"), AuthInfo::default());
    }
    let mut config = Config::new(server.parse().context("its server is not a URL")?);
    let loaded = ExecAuthCluster::try_from(cluster)?;
    let roots = loaded.certificate_authority_data.as_ref().map(pem::parse_many).transpose()?;
    config.root_cert =
        roots.map(|all| all.into_iter().filter(|it| it.tag() == "CERTIFICATE").map(pem::Pem::into_contents).collect());
    config.proxy_url = proxy::choose(&config.cluster_url, cluster.proxy_url.clone())?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.disable_compression = cluster.disable_compression == Some(true);
    config.tls_server_name.clone_from(&cluster.tls_server_name);
    if let Some(plugin) = user.exec.as_mut().filter(|plugin| plugin.provide_cluster_info) {
        plugin.cluster = Some(loaded);
    }
    config.auth_info = user;
    Ok(config)
}
