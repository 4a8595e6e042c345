//! What is done about one request or one node. Each piece locks it, reads it again, and may be cut off at any point.

use std::{cell::RefCell, collections::BTreeMap, pin::pin, rc::Rc, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use jiff::Timestamp;
use nodepool::api::{Pool, Subject, User};
use nodepool::provision::ask::Ask;
use nodepool::raw::{Json, keys};
use nodepool::values::names;
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard, Notify};
use tokio_util::sync::CancellationToken;

use super::decide::{self, Answer, Fate, View};
use super::records::{self, Record, Registration, Request};
use super::store::{Key, Reply, Store};
use crate::access::{Login, credentials::Credentials, entrance, ssh};
use crate::cluster::{ApiError, Cluster, Url};
use crate::commands::hold;
use crate::console;
use crate::exit::{Exit, TIMED_OUT};
use crate::nodes::{Handle, LEASED, Source, try_concurrently};
use crate::request::{self, Follower};

/// After a failure that may pass.
const PAUSE: Duration = Duration::from_secs(5);

/// One of our pools, and how it is registered.
#[derive(Clone)]
pub struct Served {
    pub pool: Arc<Pool>,
    pub registration: Registration,
}

/// What the pieces of work of one session share.
pub struct Launcher {
    pub store: Store,
    pub cluster: Cluster,
    pub user: User,
    /// See [`decide::try_id`].
    pub site: String,
    pub guests: Vec<Subject>,
    /// By registration ID.
    pub pools: RefCell<BTreeMap<String, Served>>,
    pub view: RefCell<View>,
    /// Requests reach the keeper one at a time, so that it sees them in Zuul's order.
    pub turn: Mutex<()>,
    /// Told when nodes may have been left behind.
    pub untidy: Notify,
}

impl Launcher {
    /// Carries out an answer, unless the request has changed since it was decided on.
    pub async fn answer(&self, mut request: Request, answer: Answer, cancelled: CancellationToken) -> Reply<()> {
        let (turn, key) = (self.turn.lock().await, Key::Request(request.id.clone()));
        let Some(lock) = self.store.lock(&key).await? else { return Ok(()) };
        match answer {
            Answer::Reopen => self.set(&mut request, "requested", "its launcher has gone").await.map(drop)?,
            Answer::Decline(ids) => self.decline(request, ids, "no pool here may serve it").await?,
            Answer::Serve(id) => {
                let served = self.pools.borrow().get(&id).cloned();
                if let Some(served) = served
                    && self.set(&mut request, "pending", &format!("taken by pool {:?}", served.pool.name())).await?
                    && !self.serve(request, &served, turn, cancelled).await?
                {
                    self.untidy.notify_one();
                }
            }
        }
        self.store.unlock(lock).await
    }

    /// False if the request has changed or gone.
    async fn set(&self, request: &mut Request, state: &str, why: &str) -> Reply<bool> {
        let (key, data) = (Key::Request(request.id.clone()), request.rewritten(state, &[], Timestamp::now()));
        let Some(version) = self.store.write(&key, &data, Some(request.version)).await? else { return Ok(false) };
        request.version = version;
        say(request, &format!("{state}: {why}"));
        Ok(true)
    }

    async fn decline(&self, mut request: Request, ids: Vec<String>, why: &str) -> Reply<()> {
        request.declined_by.extend(ids);
        let has_failed = decide::has_failed(&request, &self.view.borrow().registry.values().collect::<Vec<_>>());
        let state = if has_failed { "failed" } else { "requested" };
        self.set(&mut request, state, &format!("declined, since {why}")).await.map(drop)
    }

    /// Whether the nodes went to Zuul. Any that did not are strays from then on.
    async fn serve(
        &self,
        mut request: Request,
        served: &Served,
        turn: MutexGuard<'_, ()>,
        cancelled: CancellationToken,
    ) -> Reply<bool> {
        match cancelled.run_until_cancelled(Box::pin(self.acquire(&request, served, turn))).await {
            Some(Ok(nodes)) => return self.fulfil(&request, &served.registration, &nodes).await,
            Some(Err(error)) if may_pass(&error) => {
                tokio::time::sleep(PAUSE).await;
                self.set(&mut request, "requested", &format!("{error:#}")).await?;
            }
            Some(Err(error)) => {
                self.decline(request, vec![served.registration.id.clone()], &format!("{error:#}")).await?;
            }
            None => say(&request, "cancelled"),
        }
        Ok(false)
    }

    /// The nodes in the order asked, each with its [`facts`].
    async fn acquire(
        &self,
        request: &Request,
        served: &Served,
        turn: MutexGuard<'_, ()>,
    ) -> Result<Vec<(Handle, Value)>> {
        if request.labels.is_empty() {
            return Ok(Vec::new());
        }
        let ask = Ask {
            request_id: decide::try_id(&self.site, request),
            priority: decide::priority(request),
            // Zuul never asks for a new token, and a job must not need a launcher to stay alive.
            ttl: Some(served.pool.spec.lease.max_ttl()),
            tags: request.tags.clone(),
            tenant: decide::tenant(request, &served.pool, &self.user).ok().flatten(),
            credentials: true,
            ..Ask::default()
        };
        let follower = Rc::new(Follower { preface: preface(request), placed: Notify::new() });
        let mut acquiring =
            pin!(request::acquire_in(&self.cluster, &served.pool, request.labels.clone(), ask, Rc::clone(&follower)));
        let early = tokio::select! {
            outcome = &mut acquiring => Some(outcome),
            () = follower.placed.notified() => None,
        };
        drop(turn);
        let attempt = match early {
            Some(outcome) => outcome,
            None => acquiring.await,
        }?;
        let describe = async |mut node| facts(&mut node).await.map(|facts| (node, facts));
        let nodes = attempt.while_beating(try_concurrently(attempt.nodes().into_iter().map(describe))).await?;
        attempt.stop_heartbeat().await?;
        Ok(nodes)
    }

    async fn fulfil(&self, request: &Request, pool: &Registration, nodes: &[(Handle, Value)]) -> Reply<bool> {
        let now = Timestamp::now();
        let add = async |(label, (handle, facts)): (&String, &(Handle, Value))| {
            let blank = records::blank(request, label, pool, now);
            Reply::Ok((self.store.add_record(&blank).await?, records::ready(blank, &handle.node, facts)))
        };
        let records = try_join_all(request.labels.iter().zip(nodes).map(add)).await?;
        let ids: Vec<_> = records.iter().map(|(id, _)| id.clone()).collect();
        let is_fulfilled = self.store.fulfil(request, &request.rewritten("fulfilled", &ids, now), &records).await?;
        let names: Vec<_> = nodes.iter().map(|(handle, _)| handle.node.id.as_str()).collect();
        say(request, &if is_fulfilled { format!("fulfilled: {}", names.join(", ")) } else { "cancelled".into() });
        Ok(is_fulfilled)
    }

    /// Ends a record's node and removes the record, if that is still its fate.
    pub async fn end(&self, id: &str) -> Reply<()> {
        let key = Key::Record(id.into());
        let Some(lock) = self.store.lock(&key).await? else { return Ok(()) };
        if let Some(record) = self.store.record(id).await?.map(|it| Record { is_locked: false, ..it }) {
            let request = match &record.request {
                Some(id) => self.store.request(id).await?,
                None => None,
            };
            if decide::fate(&record, request.as_ref(), Timestamp::now()) == Some(Fate::End) {
                let release = async {
                    match self.node_of(&record).await?.filter(|it| !records::is_held_by_hand(&it.node)) {
                        Some(handle) => release(&handle, &format!("Zuul left it {}", record.state)).await,
                        None => Ok(()),
                    }
                };
                // With its record gone it is a stray, so whichever launcher has its pool will release it.
                if let Err(error) = release.await {
                    console::warn(format!("node {id} will be released later: {error:#}"));
                }
                self.store.remove(&key, record.version, &lock).await?;
            }
        }
        self.store.unlock(lock).await
    }

    /// Puts a record's node on hold. Once the node has gone, by the pool's limit or by hand, the record goes too.
    pub async fn hold(&self, id: &str, record: Record) -> Reply<()> {
        let place = async {
            let Some(mut handle) = self.node_of(&record).await? else { return Ok(false) };
            if handle.node.hold.is_none() {
                let hold = record.hold(self.guests.clone(), handle.pool().spec.lease.longest_hold(), Timestamp::now());
                hold::place(std::slice::from_mut(&mut handle), &hold).await?;
                console::note(format!("{} is on hold: {}", handle.node.id, hold.reason));
            }
            anyhow::Ok(true)
        };
        let key = Key::Record(id.into());
        match place.await {
            Ok(true) => {}
            Ok(false) => {
                if let Some(lock) = self.store.lock(&key).await? {
                    self.store.remove(&key, record.version, &lock).await?;
                    self.store.unlock(lock).await?;
                }
            }
            Err(error) => console::warn(format!("node {id} will be held later: {error:#}")),
        }
        Ok(())
    }

    /// `None` if it has gone, or is not in one of our pools.
    async fn node_of(&self, record: &Record) -> Result<Option<Handle>> {
        let pool = self.pools.borrow().get(&record.launcher).map(|it| it.pool.clone());
        let (Some(pool), Some(id)) = (pool, &record.node) else { return Ok(None) };
        Ok(self.nodes(&pool, &format!("{}={}", keys::NODE_ID, names::label_unique(id))).await?.pop())
    }

    async fn nodes(&self, pool: &Arc<Pool>, selector: &str) -> Result<Vec<Handle>> {
        let sources = Source::of_every_kind(&self.cluster, pool);
        let mut nodes = try_join_all(sources.iter().map(|source| source.list(selector))).await?.concat();
        nodes.retain(|Handle { node, .. }| {
            node.holder() == Some(&self.user.username) && !node.deleting && decide::try_of(node, &self.site).is_some()
        });
        Ok(nodes)
    }

    /// Releases the nodes that cancelled requests and dead launchers have left.
    pub async fn sweep(&self) -> Reply<()> {
        let pools: Vec<_> = self.pools.borrow().values().map(|it| it.pool.clone()).collect();
        for pool in pools {
            let mut nodes = self.nodes(&pool, LEASED).await.unwrap_or_else(|error| {
                console::warn(format!("cannot look for stray nodes in pool {:?}: {error:#}", pool.name()));
                Vec::new()
            });
            // The session's view may lag, so it only names suspects.
            nodes.retain(|it| decide::is_stray(&it.node, &self.site, &self.view.borrow()));
            if nodes.is_empty() {
                continue;
            }
            let view = self.store.view().await?;
            for handle in nodes.iter().filter(|it| decide::is_stray(&it.node, &self.site, &view)) {
                if let Err(error) = release(handle, "no request or record has it").await {
                    console::warn(format!("{} will be released later: {error:#}", handle.node.id));
                }
            }
        }
        self.store.tidy().await
    }
}

fn preface(request: &Request) -> String {
    format!("request {} ({}) ", request.id, request.labels.join(", "))
}

fn say(request: &Request, text: &str) {
    console::note(preface(request) + text);
}

async fn release(handle: &Handle, why: &str) -> Result<()> {
    handle.release().await?;
    console::note(format!("released {}: {why}", handle.node.id));
    Ok(())
}

/// An outage of the API server, the webhook, the keeper or our own login is no reason to fail a job.
fn may_pass(error: &anyhow::Error) -> bool {
    error.downcast_ref::<ApiError>().is_some_and(|it| it.is_passing() || matches!(it.code(), None | Some(401)))
        || error.downcast_ref::<Exit>().is_some_and(|exit| exit.code == TIMED_OUT)
}

/// How Zuul's executor gets into a node, and what it passes on to Ansible.
async fn facts(handle: &mut Handle) -> Result<Value> {
    let mut facts = match entrance(&handle.node).login {
        Login::Exec(_) => {
            let port = Credentials::issue(handle, None).await?.record();
            json!({"connection_type": "kubectl", "interface_ip": handle.node.id, "connection_port": port})
        }
        Login::None => {
            let port = Credentials::issue(handle, None).await?.record();
            json!({"connection_type": "namespace", "interface_ip": null, "connection_port": port})
        }
        Login::Ssh => {
            let (secret, (host, port)) = futures::try_join!(ssh::NodeSecret::read(handle), ssh_address(handle))?;
            let key = secret.entry(keys::SSH_HOST_KEY)?.split_whitespace().take(2).collect::<Vec<_>>().join(" ");
            json!({
                "connection_type": "ssh", "interface_ip": host, "connection_port": port,
                "username": secret.entry(keys::SSH_USER)?.trim(), "host_keys": [key],
            })
        }
    };
    facts["python_path"] = handle.label().and_then(|it| it.python_path.as_deref()).unwrap_or("auto").into();
    facts["shell_type"] = json!(handle.label().and_then(|it| it.shell_type.as_deref()));
    facts["attributes"] = json!(handle.pool().spec.node_attributes);
    Ok(facts)
}

/// A VM's Service if it has one, else its own address in the cluster.
async fn ssh_address(handle: &Handle) -> Result<(String, u16)> {
    let node = &handle.node;
    if let Some((host, port)) = node.address.as_deref().and_then(|address| address.rsplit_once(':')) {
        return Ok((host.trim_matches(['[', ']']).into(), port.parse()?));
    }
    let url = Url::of(node.kind().api_version(), "VirtualMachineInstance", Some(&node.namespace)).join(&node.id);
    let instance = handle.cluster().get(&url).await?;
    let address = instance["status"]["interfaces"][0]["ipAddress"].some_text();
    Ok((address.with_context(|| format!("{} has no address; give its label a vm.service", node.id))?.into(), ssh::PORT))
}
