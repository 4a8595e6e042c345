//! One ZooKeeper session: it follows the records and the pools, keeps us registered, and starts the work that is due.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    pin::pin,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use jiff::Timestamp;
use nodepool::api::Pool;
use nodepool::raw::{Meta, keys};
use tokio::time::{interval, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Args;
use super::decide::{self, Answer, Fate, Offer};
use super::records::Request;
use super::store::{Key, Reply, Store};
use super::work::{Launcher, Served};
use crate::cluster::{Flags, Update, Url};
use crate::console;
use crate::nodes::Fleet;

/// Between two looks for stray nodes, and for holds that have ended.
const SWEEP_EVERY: Duration = Duration::from_secs(30);
/// Zuul cancels requests in bursts, and one sweep does for them all.
const SWEEP_PAUSE: Duration = Duration::from_secs(1);
/// How many requests of one tenant a pool takes at a time. The rest wait in ZooKeeper, where Zuul can still reorder them.
const IN_HAND: usize = 100;

/// A launcher that is connected to both sides.
pub struct Session {
    launcher: Launcher,
    /// The one pool that the flags allow, if they name any.
    only: Option<String>,
}

/// A pool's registration ID, and a tenant.
type Share = (String, Option<String>);

/// The work that is under way.
#[derive(Default)]
struct Agenda<'a> {
    work: FuturesUnordered<LocalBoxFuture<'a, (Key, Reply<()>)>>,
    /// With the means to tell it that its request has gone, and whose share it takes.
    busy: BTreeMap<Key, (CancellationToken, Option<Share>)>,
    /// The holds that have been seen to since the last sweep.
    held: BTreeSet<String>,
}

impl Session {
    pub async fn open(args: &Args, flags: &Flags) -> Result<Self> {
        let fleet = Fleet::open(flags, args.pool.as_deref()).await?;
        let cluster = fleet.clusters.first().context("there is no cluster")?.cluster.clone();
        let user = cluster.whoami().await?.clone();
        ensure!(
            fleet.pools().any(|(_, pool)| decide::registration(pool, &user).is_some()),
            "no pool offers pods, namespaces or VMs to {:?}; ask an admin to add it to a pool's spec.users",
            user.username
        );
        let is_narrowed = args.pool.is_some() || flags.only_namespace().is_some();
        let only = fleet.pools().next().filter(|_| is_narrowed).map(|(_, pool)| pool.name().to_owned());
        let store = Store::connect(&args.zookeeper).await?;
        let launcher = Launcher {
            site: store.site().await?,
            store,
            cluster,
            user,
            guests: args.hold_for.concat(),
            pools: RefCell::default(),
            view: RefCell::default(),
            turn: tokio::sync::Mutex::default(),
            untidy: tokio::sync::Notify::new(),
        };
        Ok(Self { launcher, only })
    }

    /// Returns only with what ended the session.
    pub async fn run(self) -> Result<Infallible> {
        let launcher = &self.launcher;
        let mut paths = pin!(launcher.store.watch().await?.ready_chunks(1000));
        let mut changes = pin!(launcher.cluster.watch(Url::of(keys::API_VERSION, "Pool", None), None));
        let mut pools = Pools::default();
        pools.take_in(&self, changes.next().await.context("the watch of the pools ended")??).await?;
        launcher.view.replace(launcher.store.view().await?);

        let (mut agenda, mut sweeper, mut ticks) = (Agenda::default(), pin!(self.sweep()), interval(SWEEP_EVERY));
        loop {
            agenda.plan(launcher);
            let mut stale = BTreeSet::new();
            tokio::select! {
                biased;
                Some((key, outcome)) = agenda.work.next() => {
                    outcome.context("a call to ZooKeeper failed")?;
                    agenda.busy.remove(&key);
                    stale.insert(key);
                }
                error = &mut sweeper => return error.context("a call to ZooKeeper failed"),
                Some(change) = changes.next() => pools.take_in(&self, change?).await?,
                _ = ticks.tick() => agenda.held.clear(),
                paths = paths.next() => {
                    let paths = paths.context("the connection to ZooKeeper was lost")?;
                    stale.extend(paths.iter().filter_map(|path| Key::at(path)));
                }
            }
            let mut view = launcher.view.take();
            launcher.store.refresh(&mut view, stale).await.context("a call to ZooKeeper failed")?;
            launcher.view.replace(view);
        }
    }

    async fn sweep(&self) -> Reply<Infallible> {
        loop {
            self.launcher.sweep().await?;
            let _ = timeout(SWEEP_EVERY, self.launcher.untidy.notified()).await;
            sleep(SWEEP_PAUSE).await;
        }
    }
}

/// The cluster's pools by name, and the znodes of those that are registered by their IDs.
#[derive(Default)]
struct Pools {
    all: BTreeMap<String, Arc<Pool>>,
    znodes: BTreeMap<String, String>,
}

impl Pools {
    async fn take_in(&mut self, session: &Session, change: Update) -> Reply<()> {
        let read = |object| Pool::read(&object).ok().map(|pool| (pool.name().to_owned(), Arc::new(pool)));
        match change {
            Update::Reset(objects) => self.all = objects.into_iter().filter_map(read).collect(),
            Update::Put(object) => self.all.extend(read(object)),
            Update::Gone(object) => drop(self.all.remove(object.name())),
        }
        let Launcher { store, user, pools, .. } = &session.launcher;
        let allowed = self.all.values().filter(|pool| session.only.as_ref().is_none_or(|name| name == pool.name()));
        let served = allowed
            .filter_map(|pool| Some(Served { registration: decide::registration(pool, user)?, pool: pool.clone() }));
        let now: BTreeMap<_, _> = served.map(|it| (it.registration.id.clone(), it)).collect();
        let before = pools.replace(now.clone());
        for (id, Served { registration, .. }) in &now {
            match self.znodes.get(id) {
                Some(_) if before.get(id).is_some_and(|it| it.registration == *registration) => {}
                Some(name) => {
                    store.write(&Key::Registration(name.clone()), &registration.to_json().to_string(), None).await?;
                }
                None => {
                    self.znodes.insert(id.clone(), store.register(registration).await?);
                    console::note(format!(
                        "serving {} from pool {:?}",
                        registration.labels.join(", "),
                        registration.name
                    ));
                }
            }
        }
        for (_, name) in self.znodes.extract_if(.., |id, _| !now.contains_key(id)).collect::<Vec<_>>() {
            store.unregister(name).await?;
        }
        Ok(())
    }
}

impl<'a> Agenda<'a> {
    fn start(
        &mut self,
        key: Key,
        about: (CancellationToken, Option<Share>),
        work: impl Future<Output = Reply<()>> + 'a,
    ) {
        self.busy.insert(key.clone(), about);
        self.work.push(work.map(|outcome| (key, outcome)).boxed_local());
    }

    fn plan(&mut self, launcher: &'a Launcher) {
        let (view, pools) = (launcher.view.borrow(), launcher.pools.borrow());
        let mut in_hand: BTreeMap<Share, usize> = BTreeMap::new();
        for (key, (cancel, share)) in &self.busy {
            if matches!(key, Key::Request(id) if !view.requests.contains_key(id)) {
                cancel.cancel();
            }
            if let Some(share) = &share {
                *in_hand.entry(share.clone()).or_default() += 1;
            }
        }

        // The view may lag behind our own registrations.
        let others = view.registry.values().filter(|it| !pools.contains_key(&it.id));
        let registry: Vec<_> = others.chain(pools.values().map(|it| &it.registration)).collect();
        let is_idle = |request: &&Request| !self.busy.contains_key(&Key::Request(request.id.clone()));
        let mut requests: Vec<_> = view.requests.values().filter(is_idle).collect();
        requests.sort_by_key(|request| decide::turn(request));
        for request in requests {
            let share = |id: &str| (id.to_owned(), request.tenant.clone());
            let offers = pools.iter().map(|(id, Served { pool, registration })| Offer {
                registration,
                admits: decide::tenant(request, pool, &launcher.user).is_ok(),
                is_open: pool.is_ready() && in_hand.get(&share(id)).is_none_or(|count| *count < IN_HAND),
            });
            let Some(answer) = decide::answer(request, &offers.collect::<Vec<_>>(), &registry) else { continue };
            let share = if let Answer::Serve(id) = &answer { Some(share(id)) } else { None };
            if let Some(share) = &share {
                *in_hand.entry(share.clone()).or_default() += 1;
            }
            let (key, cancel) = (Key::Request(request.id.clone()), CancellationToken::new());
            self.start(key, (cancel.clone(), share), launcher.answer(request.clone(), answer, cancel));
        }

        for (id, record) in &view.records {
            let (key, id) = (Key::Record(id.clone()), id.clone());
            let request = record.request.as_ref().and_then(|id| view.requests.get(id));
            match decide::fate(record, request, Timestamp::now()).filter(|_| !self.busy.contains_key(&key)) {
                Some(Fate::End) => self.start(key, Default::default(), async move { launcher.end(&id).await }),
                Some(Fate::Hold) if pools.contains_key(&record.launcher) && self.held.insert(id.clone()) => {
                    let record = record.clone();
                    self.start(key, Default::default(), async move { launcher.hold(&id, record).await });
                }
                _ => {}
            }
        }
    }
}
