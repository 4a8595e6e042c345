use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nodepool::api::{Pool, PoolSpec, Subject};
use nodepool::documents;
use nodepool::raw::{Json, Meta, to_value};
use nodepool::values::{Span, names};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    init,
    manifests::{self, NAMESPACE},
    replicas, viewers,
};
use crate::cluster::{Cluster, Flags, Url};
use crate::console::{self, Progress};

/// Install or upgrade nodepool in the cluster
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # Install, with a starter pool that you may use at once
  kubectl nodepool install --image registry.example.com/nodepool-webhook:0.2.0 --example

  # Let only two groups see the pools
  kubectl nodepool install --image registry.example.com/nodepool-webhook:0.2.0 --viewers developers,ci

  # Print the manifests instead
  kubectl nodepool install --image registry.example.com/nodepool-webhook:0.2.0 --dry-run")]
pub struct Args {
    /// The webhook's image. None is published, so build one and push it where the cluster can pull it
    #[arg(long, required_unless_present = "dry_run")]
    image: Option<String>,
    /// Also create the starter pool, with you among its users
    #[arg(long)]
    example: bool,
    /// Who may read Pools and PoolQuotas, as every user of a pool must: user:NAME, or group:NAME or just NAME for a
    /// group. Default: those who may now, or in a new install and with --dry-run the group system:authenticated
    #[arg(long, value_name = "WHO", value_delimiter = ',', value_parser = nodepool::import::subject)]
    viewers: Vec<Subject>,
    /// Print the objects and change nothing
    #[arg(long)]
    dry_run: bool,
    /// The format of --dry-run
    #[arg(short, long, requires = "dry_run", value_parser = ["yaml", "json"])]
    output: Option<String>,
    /// How long to wait for the webhook to serve
    #[arg(long, default_value = "5m", value_name = "DURATION")]
    timeout: Span,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let mut objects = with_image(self.image.as_deref())?;
        if !self.viewers.is_empty() {
            viewers::set(&mut objects, &self.viewers);
        }
        if self.dry_run {
            objects.extend(self.example.then(init::starter).transpose()?);
            return console::print(match self.output.as_deref() {
                Some("json") => format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": objects})),
                _ => documents::to_yaml_stream(&objects),
            });
        }
        let cluster = Cluster::connect(flags)?;
        let deadline = Instant::now() + self.timeout.into();
        let running = cluster.get_if_any(&manifests::deployment()).await;
        let running = running.context("installing takes a cluster admin")?;
        if let Some(release) = running.as_ref().and_then(manifests::helm_release) {
            bail!("nodepool is managed here by the Helm release {release:?}; change it with `helm upgrade`");
        }
        if self.viewers.is_empty() {
            viewers::keep(&cluster, &mut objects, running.is_some()).await?;
        }
        for object in &objects {
            // Applying to what an uninstall is still removing would succeed, and be lost.
            while apply(&cluster, object).await?.is_deleting() {
                let name = object.name();
                ensure!(
                    Instant::now() < deadline,
                    "{name} is still being deleted; finish `kubectl nodepool uninstall` first"
                );
                sleep(Duration::from_secs(1)).await;
            }
            // So a new image that does not start leaves the old replicas with the configuration that they know.
            if object["kind"] == "Deployment" && running.is_some() {
                until(deadline, async || rolled_out(&cluster).await).await?;
            }
        }
        until(deadline, async || rolled_out(&cluster).await).await?;
        until(deadline, async || serves(&cluster).await).await?;
        console::line("nodepool is installed")?;
        if self.example { create_example(&cluster, deadline).await } else { Ok(()) }
    }
}

fn with_image(image: Option<&str>) -> Result<Vec<Value>> {
    let mut objects = manifests::all()?;
    let Some(image) = image else {
        console::warn("the Deployment's image is a placeholder; give yours with --image");
        return Ok(objects);
    };
    ensure!(
        !image.is_empty() && !image.contains(char::is_whitespace),
        "{image:?} is not the name of an image; write --image REGISTRY/NAME:TAG"
    );
    for deployment in objects.iter_mut().filter(|object| object["kind"] == "Deployment") {
        deployment["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
    }
    Ok(objects)
}

async fn apply(cluster: &Cluster, object: &Value) -> Result<Value> {
    let what = || format!("cannot apply the {} {}", object["kind"].text(), object["metadata"]["name"]);
    match cluster.apply(object).await {
        Err(error) if viewers::binds_everyone(object) && !error.is_passing() => bail!(
            "{}: {error}\nIf this cluster allows no binding to {}, name the pools' users with --viewers",
            what(),
            viewers::EVERYONE
        ),
        answer => answer.with_context(what),
    }
}

/// Repeats `check` until it passes; its error says what is still missing.
async fn until(deadline: Instant, check: impl AsyncFn() -> Result<()>) -> Result<()> {
    let mut progress = Progress::default();
    loop {
        match check().await {
            Ok(()) => return Ok(()),
            Err(error) if Instant::now() > deadline => return Err(error.context("gave up waiting")),
            Err(error) if error.is::<replicas::Refused>() => progress.log(&error.to_string()),
            Err(error) => progress.show(&format!("{error:#}")),
        }
        sleep(Duration::from_millis(250)).await;
    }
}

async fn rolled_out(cluster: &Cluster) -> Result<()> {
    let live = cluster.get(&manifests::deployment()).await?;
    let (status, wanted) = (&live["status"], &live["spec"]["replicas"]);
    let counts_match =
        ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|count| status[count] == *wanted);
    if counts_match && status["observedGeneration"] == live["metadata"]["generation"] {
        return Ok(());
    }
    if let Some(refused) = replicas::refusal(&live) {
        return Err(refused.into());
    }
    let pods = replicas::list(cluster).await?;
    let why = pods.iter().find_map(replicas::obstacle).map(|why| format!(" ({why})")).unwrap_or_default();
    bail!("the webhook is not rolled out{why}; see `kubectl get pods -n {NAMESPACE}`")
}

/// A dry run goes through the CRD, the webhook's Service and its certificate.
pub async fn serves(cluster: &Cluster) -> Result<()> {
    let probe = Pool::new(&names::node_id("probe", rand::random()), PoolSpec::default()).manifest();
    Ok(cluster.dry_run(&probe).await.map(drop)?)
}

async fn create_example(cluster: &Cluster, deadline: Instant) -> Result<()> {
    let mut pool = init::starter()?;
    let url = Url::object(&pool);
    let name = pool.name().to_owned();
    if cluster.get(&url).await.is_ok() {
        return console::line(format!("pool {name:?} exists already, and is left as it is"));
    }
    let installer = to_value(&Subject::user(&cluster.whoami().await?.username));
    pool["spec"]["users"] = pool["spec"]["users"].items().iter().cloned().chain([installer]).collect();
    apply(cluster, &pool).await?;
    until(deadline, async || {
        let pool = Pool::read(&cluster.get(&url).await?).unwrap_or_default();
        let why = pool.ready_condition().map_or("the keeper has not seen it", |condition| &condition.message);
        if pool.is_ready() { Ok(()) } else { bail!("pool {name:?} is not ready: {why}") }
    })
    .await?;
    console::line(format!("pool {name:?} is ready; see what it offers with `kubectl nodepool labels`"))
}
