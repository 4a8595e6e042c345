//! Founds a kubeadm cluster in a sandbox, and keeps its members as they should be.

mod inside;

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::future::join_all;
use inside::Inside;
use jiff::Timestamp;
use nodepool::{
    Span, access,
    api::{ClusterLabel, Phase},
    catalog::{Offer, Policy},
    documents,
    json::{Json, to_text},
    keys,
    kinds::{
        Kind,
        sandbox::cluster::{self, API_PORT, CONTROL_PLANE, Progress, Recipe, Seen},
        vm::{disks, service},
    },
    names,
    node::{Health, Node},
};
use serde_json::{Value, json};

use super::{Hands, vms};
use crate::{
    api::{Error, Path, Result, Tolerate, secret_text},
    tls::pki::{Authority, Pair},
};

/// The entry of the cluster's Secret that holds its [`Recipe`].
const RECIPE: &str = "recipe";
/// The CA dies with its cluster, so it need only outlast any lease.
const CA_LIFE: Span = Span::hours(24 * 365);
/// A worker goes after this long, whatever its pods' disruption budgets say; so does a control plane on release.
const PATIENCE: Span = Span::minutes(2);

fn vms_of(node: &Node) -> Path {
    Path::all(Kind::Vm.api_version(), Kind::Vm.name(), &node.work_namespace())
}

fn own(kind: &str, node: &Node) -> Path {
    Path::core(kind, &node.work_namespace(), &Kind::Sandbox.furniture(&node.id))
}

impl Hands {
    /// Makes the Service, the CA and the control plane. Tending adds the workers.
    pub(super) async fn found_cluster(&self, node: &Node, policy: &Policy, offer: &Offer) -> Result<()> {
        let (api, cluster) = (self.api(), offer.label.cluster.clone().unwrap_or_default());
        let metadata = json!({"name": Kind::Sandbox.furniture(&node.id), "namespace": node.work_namespace()});
        // Before boot, since its addresses go into the API's certificate.
        let front = api
            .apply(&service::object(
                &cluster.service,
                metadata.clone(),
                &json!({keys::MEMBER: CONTROL_PLANE}),
                API_PORT,
            ))
            .await?;
        if let Some(clash) = cluster.clash(front["spec"]["clusterIP"].text()) {
            return Err(Error::Hopeless(clash));
        }
        if api.get(&own("Secret", node)).await.or_absent()?.is_none() {
            let (recipe, admin) = new_recipe(policy, offer, &cluster, &front)?;
            let mut secret = vms::key_secret(&metadata, cluster.control_plane.login(), &recipe.keys);
            secret["stringData"][keys::KUBECONFIG] = kubeconfig(&node.id, &recipe, &admin).into();
            secret["stringData"][RECIPE] = to_text(&recipe).into();
            api.create(&secret).await.or_present()?;
        }
        let (recipe, _) = self.recipe(node).await?;
        self.add_member(node, &recipe, CONTROL_PLANE, &recipe.first_token).await
    }

    /// The recipe and the admin's kubeconfig.
    async fn recipe(&self, node: &Node) -> Result<(Recipe, String)> {
        let secret = self.api().get(&own("Secret", node)).await.or_absent()?.unwrap_or_default();
        let recipe = secret_text(&secret, RECIPE).and_then(|text| serde_json::from_str(&text).ok());
        recipe
            .zip(secret_text(&secret, keys::KUBECONFIG))
            .ok_or_else(|| Error::Hopeless("the cluster's Secret was deleted".into()))
    }

    async fn add_member(&self, node: &Node, recipe: &Recipe, name: &str, token: &str) -> Result<()> {
        let [seed, vm] = recipe.member(node, name, token);
        if disks::clones_from(&vm, &node.namespace) {
            let grant = access::clone_grant(node);
            self.api().apply(&grant.role).await?;
            self.api().apply(&grant.binding).await?;
        }
        self.give_logins(&recipe.settings(name), vm["spec"]["dataVolumeTemplates"].items(), &seed["metadata"]).await?;
        self.create_member(&seed).await?;
        self.create_member(&vm).await
    }

    async fn remove_member(&self, node: &Node, vm: &Value) -> Result<()> {
        let name = vm["metadata"]["name"].text();
        self.api().delete(&vms_of(node).join(name)).await.or_absent()?;
        let imports = vm["spec"]["dataVolumeTemplates"].items().iter().filter(|it| disks::wants_login(it).is_some());
        let logins = imports.map(|volume| volume["metadata"]["name"].text().to_owned());
        for secret in logins.chain([Kind::Vm.furniture(name)]).collect::<Vec<_>>() {
            self.api().delete(&Path::core("Secret", &node.work_namespace(), &secret)).await.or_absent()?;
        }
        Ok(())
    }

    /// A member is stuck too if a disk of its cannot be made, or if the watch has seen its trouble last.
    async fn member_health(&self, object: &Value, vm: &Node, now: Timestamp) -> Health {
        if !matches!(vm.health, Health::Starting(_) | Health::Troubled { .. }) {
            return vm.health.clone();
        }
        let cause = self.disk_problem(object).await.or_else(|| {
            let snapshot = self.replica.caches.snapshot();
            snapshot.entry(Kind::Vm, &vm.namespace, &vm.id)?.lasting_trouble(now).map(str::to_owned)
        });
        cause.map_or_else(|| vm.health.clone(), |cause| Health::Stuck { cause, permanent: false })
    }

    pub(super) async fn tend(&self, node: &Node) -> Result<()> {
        let Some(sandbox) = &node.sandbox else { return Ok(()) };
        let (api, now) = (self.api(), Timestamp::now());
        let (recipe, kubeconfig) = self.recipe(node).await?;
        let inside = Inside::new(&kubeconfig, &recipe.endpoint).await?;
        let (all_vms, all_pods) =
            (vms_of(node), Path::all("v1", "Pod", &node.work_namespace()).with("labelSelector", keys::MEMBER));
        let (vms, pods) = tokio::try_join!(api.get(&all_vms), api.get(&all_pods))?;
        let launcher = |name: &str| {
            pods["items"]
                .items()
                .iter()
                .find(|pod| pod.label(keys::MEMBER) == Some(name) && pod["status"]["phase"] == "Running")
        };

        let mut members = join_all(vms["items"].items().iter().map(|object| async {
            let vm = Node::read(Kind::Vm, object);
            let known_ready = sandbox.status.members.iter().any(|member| member.name == vm.id && member.ready);
            let progress = match launcher(&vm.id) {
                _ if known_ready => Progress::Done,
                Some(pod) => inside::progress(pod["status"]["podIP"].text()).await,
                None => Progress::Silent,
            };
            let health = self.member_health(object, &vm, now).await;
            let draining = object.annotation(keys::DRAINING).is_some();
            Seen { name: vm.id, created: vm.created, deleting: vm.deleting, draining, vm: health, progress, node: None }
        }))
        .await;
        let has_api = members.iter().any(|member| member.name == CONTROL_PLANE && member.progress == Progress::Done);
        let nodes = if has_api { inside.nodes().await.unwrap_or_default() } else { std::collections::BTreeMap::new() };
        for member in &mut members {
            member.node = nodes.get(&member.name).copied();
        }
        for stray in nodes
            .keys()
            .filter(|name| name.starts_with("worker-") && members.iter().all(|member| member.name != **name))
        {
            inside.forget(stray).await?;
        }

        let mut tending = cluster::tend(&sandbox.status, sandbox.workers_wanted, members, now);
        let leader = launcher(CONTROL_PLANE).unwrap_or(&Value::Null);
        if let Some(clash) =
            recipe.label.cluster.as_ref().and_then(|cluster| cluster.clash(leader["status"]["podIP"].text()))
        {
            return Err(Error::Hopeless(clash));
        }
        tending.status.address.clone_from(&recipe.server);
        leader["spec"]["nodeName"].text().clone_into(&mut tending.status.host);
        // First, and on condition: what follows is then known to rest on the current worker count and charge.
        let changes_members = tending.add > 0 || !tending.drain.is_empty();
        if tending.status != sandbox.status || changes_members {
            let patch = json!({"metadata": {"resourceVersion": node.version}, "status": tending.status.as_patch()});
            if api.merge(&Path::node(node), &patch).await.or_present()?.is_none() {
                return Ok(());
            }
        }

        for _ in 0..tending.add {
            let token = if sandbox.status.phase == Some(Phase::Ready) {
                inside.fresh_token(now).await?
            } else {
                recipe.first_token.clone()
            };
            self.add_member(node, &recipe, &names::node_id("worker", rand::random()), &token).await?;
        }
        for vm in vms["items"].items() {
            let name = vm["metadata"]["name"].text().to_owned();
            if tending.discard.contains(&name)
                || (tending.drain.contains(&name) && self.drain(&inside, vm, now).await?)
            {
                // If its API is down, the Node is removed later, as a stray.
                let _ = inside.forget(&name).await;
                self.remove_member(node, vm).await?;
            }
        }
        Ok(())
    }

    /// Returns whether the worker may go.
    async fn drain(&self, inside: &Inside, vm: &Value, now: Timestamp) -> Result<bool> {
        let since = vm.annotation(keys::DRAINING).and_then(|since| since.parse().ok());
        if since.is_none() {
            self.api().merge(&Path::of(vm), &json!({"metadata": {"annotations": {keys::DRAINING: now}}})).await?;
        }
        Ok(now >= PATIENCE.after(since.unwrap_or(now)) || inside.evict_all(vm["metadata"]["name"].text()).await?)
    }

    /// Deletes the workers of a cluster that is being released. Returns whether the rest may follow.
    pub(super) async fn dismiss_workers(&self, node: &Node) -> bool {
        if node.sandbox.as_ref().is_some_and(|sandbox| sandbox.forced) {
            return true;
        }
        let vms = self.api().get(&vms_of(node)).await.unwrap_or_default();
        let workers: Vec<_> =
            vms["items"].items().iter().filter(|vm| vm["metadata"]["name"] != CONTROL_PLANE).collect();
        for worker in workers.iter().filter(|vm| vm["metadata"]["deletionTimestamp"].is_null()) {
            let _ = self.api().delete(&Path::of(worker)).await;
        }
        workers.is_empty() || node.due_gone.is_none_or(|since| Timestamp::now() >= PATIENCE.after(since))
    }
}

/// With the admin's client certificate.
fn new_recipe(policy: &Policy, offer: &Offer, cluster: &ClusterLabel, front: &Value) -> Result<(Recipe, Pair)> {
    let known = service::hosts(&cluster.service, front, None).zip(service::address(&cluster.service, front, None));
    let (hosts, address) = known.ok_or_else(|| Error::not_yet("its load balancer has no address"))?;
    let made = Authority::new("kubernetes", Timestamp::now(), CA_LIFE)
        .and_then(|ca| Ok((ca.client("nodepool-holder", "system:masters")?, ca)));
    let (admin, ca) = made.map_err(|error| Error::Hopeless(format!("making its CA: {error}")))?;
    let Pair { certificate, key } = ca.pair();
    let recipe = Recipe {
        label: offer.label.clone(),
        defaults: policy.pool.spec.defaults.clone(),
        keys: vms::new_keys()?,
        ca_certificate: certificate,
        ca_key: key,
        ca_hash: ca.key_hash(),
        first_token: cluster::token_from(rand::random()),
        endpoint: service::join(
            front["spec"]["clusterIP"].text(),
            front["spec"]["ports"][0]["port"].as_u64().unwrap_or_default(),
        ),
        hosts: hosts.into_iter().map(str::to_owned).collect(),
        server: format!("https://{address}"),
    };
    Ok((recipe, admin))
}

fn kubeconfig(id: &str, recipe: &Recipe, admin: &Pair) -> String {
    let data = |pem: &str| BASE64_STANDARD.encode(pem);
    documents::to_yaml(&json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": id, "cluster": {"server": recipe.server, "certificate-authority-data": data(&recipe.ca_certificate)}}],
        "users": [{"name": id, "user": {"client-certificate-data": data(&admin.certificate), "client-key-data": data(&admin.key)}}],
        "contexts": [{"name": id, "context": {"cluster": id, "user": id}}],
        "current-context": id,
    }))
}
