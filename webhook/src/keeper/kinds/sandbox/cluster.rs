//! Founds a kubeadm cluster in a sandbox, and keeps its members as they should be.

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::future::join_all;
use jiff::Timestamp;
use kube::api::ListParams;
use nodepool::api::{ClusterLabel, Kind, Phase};
use nodepool::documents;
use nodepool::kind::{
    sandbox::cluster::{self, API_PORT, CONTROL_PLANE, Progress, Recipe, Seen},
    vm::{disks, service},
};
use nodepool::node::{Health, MAX_GRACE, Node};
use nodepool::policy::{Offer, Policy};
use nodepool::provision::access;
use nodepool::raw::{Json, Meta, keys, to_text, to_value};
use nodepool::values::{Span, names};
use serde_json::{Value, json};

use super::{
    create_member,
    inside::{self, Inside},
};
use crate::api::{Api, Error, Result, Tolerate, secret_text};
use crate::keeper::{Executor, kinds::vm};
use crate::tls::pki::{Authority, Pair};

/// The entry of the cluster's Secret that holds its [`Recipe`].
const RECIPE: &str = "recipe";
/// The CA dies with its cluster, so it need only outlast any lease.
const CA_LIFE: Span = Span::hours(24 * 365);
/// A worker goes after this long, whatever its pods' disruption budgets say.
const PATIENCE: Span = Span::minutes(2);

/// Makes the Service, the CA and the control plane. Tending adds the workers.
pub async fn found(executor: &Executor, node: &Node) -> Result {
    let (api, (policy, offer)) = (&executor.api, executor.offer(node)?);
    let (name, namespace) = (Kind::Sandbox.dependent_name(&node.id), node.work_namespace());
    let (cluster, metadata) = (offer.label.cluster.clone().unwrap_or_default(), access::named(&name, &namespace));
    // Before boot, since its addresses go into the API's certificate.
    let selector = json!({keys::MEMBER: CONTROL_PLANE});
    let front = api.apply(&service::object(&cluster.service, to_value(&metadata), &selector, API_PORT)).await?;
    if let Some(clash) = cluster.clash(front["spec"]["clusterIP"].text()) {
        return Err(Error::Hopeless(clash));
    }
    if api.core("Secret", &namespace, &name).get().await.or_absent()?.is_none() {
        let (recipe, admin) = new_recipe(policy, offer, &cluster, &front)?;
        let more = [(keys::KUBECONFIG, &*kubeconfig(&node.id, &recipe, &admin)), (RECIPE, &*to_text(&recipe))];
        api.create(&vm::key_secret(metadata, cluster.control_plane.login(), &recipe.keys, &more)).await.or_present()?;
    }
    let (recipe, _) = read_recipe(api, node).await?;
    add_member(api, node, &recipe, CONTROL_PLANE, &recipe.first_token).await
}

/// Looks at the members, decides, records the decision, and only then adds and removes workers.
pub async fn tend(executor: &Executor, node: &Node) -> Result {
    let Some(sandbox) = &node.sandbox else { return Ok(()) };
    let (api, namespace, now) = (&executor.api, node.work_namespace(), Timestamp::now());
    let (recipe, kubeconfig) = read_recipe(api, node).await?;
    let inside = Inside::new(&kubeconfig, &recipe)?;
    let pods = api.workloads(Kind::Pod, &namespace, ListParams::default().labels(keys::MEMBER));
    let (vms, pods) = tokio::try_join!(api.workloads(Kind::Vm, &namespace, ListParams::default()), pods)?;
    let vms = vms["items"].items();
    let mut members = join_all(vms.iter().map(|vm| observe(executor, node, vm, &pods, now))).await;
    match_nodes(&inside, &mut members).await?;

    let mut tending = cluster::tend(&sandbox.status, sandbox.workers_wanted, members, now);
    let leader = launcher(&pods, CONTROL_PLANE).unwrap_or(&Value::Null);
    if let Some(clash) = recipe.label.cluster.as_ref().and_then(|it| it.clash(leader["status"]["podIP"].text())) {
        return Err(Error::Hopeless(clash));
    }
    tending.status.address.clone_from(&recipe.server);
    leader["spec"]["nodeName"].text().clone_into(&mut tending.status.host);
    // First, and on condition: what follows is then known to rest on the current worker count and charge.
    if tending.status != sandbox.status || tending.add > 0 || !tending.drain.is_empty() {
        let patch = json!({"metadata": {"resourceVersion": node.version}, "status": tending.status.as_patch()});
        let Some(()) = api.node(node).merge(&patch).await.or_present()? else { return Ok(()) };
    }

    for _ in 0..tending.add {
        let is_ready = sandbox.status.phase == Some(Phase::Ready);
        let token = if is_ready { inside.fresh_token(now).await? } else { recipe.first_token.clone() };
        add_member(api, node, &recipe, &names::node_id("worker", rand::random()), &token).await?;
    }
    for vm in vms {
        let name = vm.name().to_owned();
        if tending.discard.contains(&name) || (tending.drain.contains(&name) && drain(api, &inside, vm, now).await?) {
            remove_member(api, &inside, vm).await?;
        }
    }
    Ok(())
}

/// Deletes the workers of a cluster that is being released. Returns whether the rest may follow.
pub async fn dismiss_workers(api: &Api, node: &Node) -> bool {
    if node.sandbox.as_ref().is_some_and(|sandbox| sandbox.forced) {
        return true;
    }
    let vms = api.workloads(Kind::Vm, &node.work_namespace(), ListParams::default()).await.unwrap_or_default();
    let workers: Vec<_> = vms["items"].items().iter().filter(|vm| vm["metadata"]["name"] != CONTROL_PLANE).collect();
    for worker in workers.iter().filter(|vm| !vm.is_deleting()) {
        let _ = api.at(worker).delete().await;
    }
    workers.is_empty() || node.due_gone.is_none_or(|since| Timestamp::now() >= MAX_GRACE.after(since))
}

/// The recipe and the admin's kubeconfig.
async fn read_recipe(api: &Api, node: &Node) -> Result<(Recipe, String)> {
    let secret = api.find(&node.work_namespace(), &Kind::Sandbox.dependent_name(&node.id)).await?.unwrap_or_default();
    let recipe = secret_text(&secret, RECIPE).and_then(|text| serde_json::from_str(&text).ok());
    let both = recipe.zip(secret_text(&secret, keys::KUBECONFIG));
    both.ok_or_else(|| Error::Hopeless("the cluster's Secret was deleted".into()))
}

fn launcher<'a>(pods: &'a Value, member: &str) -> Option<&'a Value> {
    let mut running = pods["items"].items().iter().filter(|pod| pod["status"]["phase"] == "Running");
    running.find(|pod| pod.label(keys::MEMBER) == Some(member))
}

/// What a member's VM and its guest say of it.
async fn observe(executor: &Executor, cluster: &Node, object: &Value, pods: &Value, now: Timestamp) -> Seen {
    let mut vm = Node::read(Kind::Vm, object);
    let known_ready = cluster.sandbox.iter().flat_map(|it| &it.status.members).any(|it| it.name == vm.id && it.ready);
    let progress = match launcher(pods, &vm.id) {
        _ if known_ready => Progress::Done,
        Some(pod) => inside::progress(pod["status"]["podIP"].text()).await,
        None => Progress::Silent,
    };
    // It is stuck too if a disk of its cannot be made, or if the watch has seen its trouble last.
    if matches!(vm.health, Health::Starting(_) | Health::Troubled { .. }) {
        let cause = vm::disk_problem(&executor.api, object).await.or_else(|| {
            let snapshot = executor.replica.caches.snapshot();
            snapshot.entry(Kind::Vm, &vm.namespace, &vm.id)?.lasting_trouble(now).map(str::to_owned)
        });
        vm.health = cause.map_or(vm.health, |cause| Health::Stuck { cause, permanent: false });
    }
    let draining = object.annotation(keys::DRAINING).is_some();
    Seen { name: vm.id, created: vm.created, deleting: vm.deleting, draining, vm: vm.health, progress, node: None }
}

/// Tells each member what the cluster's API says of its Node, and removes the Nodes of workers that have gone.
async fn match_nodes(inside: &Inside, members: &mut [Seen]) -> Result {
    if !members.iter().any(|member| member.name == CONTROL_PLANE && member.progress == Progress::Done) {
        return Ok(());
    }
    let mut nodes = inside.nodes().await.unwrap_or_default();
    for member in members {
        member.node = nodes.remove(&member.name);
    }
    for stray in nodes.keys().filter(|name| name.starts_with("worker-")) {
        inside.forget(stray).await?;
    }
    Ok(())
}

async fn add_member(api: &Api, node: &Node, recipe: &Recipe, name: &str, token: &str) -> Result {
    let [seed, vm] = recipe.member(node, name, token);
    if disks::clones_from(&vm, &node.namespace) {
        let grant = access::clone_grant(node);
        api.apply(&grant.role).await?;
        api.apply(&grant.binding).await?;
    }
    let metadata = serde_json::from_value(seed["metadata"].clone()).unwrap_or_default();
    vm::give_logins(api, &recipe.settings(name), vm["spec"]["dataVolumeTemplates"].items(), &metadata).await?;
    create_member(api, &seed).await?;
    create_member(api, &vm).await
}

/// Moves a worker's pods away. Returns whether it may go.
async fn drain(api: &Api, inside: &Inside, vm: &Value, now: Timestamp) -> Result<bool> {
    let since = vm.annotation(keys::DRAINING).and_then(|since| since.parse().ok());
    if since.is_none() {
        api.at(vm).merge(&json!({"metadata": {"annotations": {keys::DRAINING: now}}})).await?;
    }
    Ok(now >= PATIENCE.after(since.unwrap_or(now)) || inside.evict_all(vm.name()).await?)
}

async fn remove_member(api: &Api, inside: &Inside, vm: &Value) -> Result {
    let (namespace, name) = (vm.namespace(), vm.name());
    // If its API is down, the Node is removed later, as a stray.
    let _ = inside.forget(name).await;
    api.at(vm).delete().await?;
    for volume in vm["spec"]["dataVolumeTemplates"].items().iter().filter(|it| disks::wants_login(it).is_some()) {
        api.core("Secret", namespace, volume.name()).delete().await?;
    }
    api.core("Secret", namespace, &Kind::Vm.dependent_name(name)).delete().await
}

/// A new cluster's recipe, and its admin's client certificate.
fn new_recipe(policy: &Policy, offer: &Offer, cluster: &ClusterLabel, front: &Value) -> Result<(Recipe, Pair)> {
    let known = service::hosts(&cluster.service, front, None).zip(service::address(&cluster.service, front, None));
    let (hosts, address) = known.ok_or_else(|| Error::NotYet("its load balancer has no address".into()))?;
    let made = Authority::new("kubernetes", Timestamp::now(), CA_LIFE)
        .and_then(|ca| Ok((ca.client("nodepool-holder", "system:masters")?, ca)));
    let (admin, ca) = made.map_err(|error| Error::Hopeless(format!("making its CA: {error}")))?;
    let (Pair { certificate, key }, spec) = (ca.pair(), &front["spec"]);
    let recipe = Recipe {
        label: offer.label.clone(),
        defaults: policy.pool.spec.defaults.clone(),
        keys: vm::new_keys()?,
        ca_certificate: certificate,
        ca_key: key,
        ca_hash: ca.key_hash(),
        first_token: cluster::token_from(rand::random()),
        endpoint: service::join(spec["clusterIP"].text(), spec["ports"][0]["port"].as_u64().unwrap_or_default()),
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
