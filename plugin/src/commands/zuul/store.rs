//! ZooKeeper: the connection, where the records are, and the locks that Zuul and Nodepool use.
//!
//! A call is never repeated. Any failure ends the session, which takes with it the locks whose fate is not known.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use futures::future::{ready, try_join_all};
use futures::{Stream, StreamExt, stream};
use rustls::pki_types::ServerName;
use serde_json::Value;
use zookeeper_client::{
    Acls, AddWatchMode, Client, CreateMode, CreateOptions, Error, EventType, MultiWriteError, TlsOptions, WatchedEvent,
};

use super::decide::View;
use super::records::{Record, Registration, Request};
use crate::files;

/// How long the locks of a launcher that was killed stay.
const SESSION: Duration = Duration::from_secs(20);
/// Keeps a record that cannot be removed from being tried without end.
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const ROOT: &str = "/nodepool";
const REQUESTS: &str = "/nodepool/requests";
const REQUEST_LOCKS: &str = "/nodepool/requests-lock";
const NODES: &str = "/nodepool/nodes";
const REGISTRY: &str = "/nodepool/components/pool";
/// In the name of each contender for a lock, before its number.
const CONTENDER: &str = "__lock__";

pub type Reply<T> = Result<T, Error>;

/// The same settings as in Zuul's own configuration.
#[derive(clap::Args)]
pub struct Address {
    /// Zuul's ZooKeeper servers, as HOST:PORT,HOST:PORT, and then its /CHROOT if it has one
    #[arg(long, value_name = "HOSTS", value_parser = hosts)]
    zookeeper: String,
    /// The certificate of the authority that signed the servers'. As in Zuul, their names are not checked
    #[arg(long, value_name = "FILE")]
    zookeeper_ca: PathBuf,
    /// The client certificate
    #[arg(long, value_name = "FILE")]
    zookeeper_cert: PathBuf,
    /// Its key
    #[arg(long, value_name = "FILE")]
    zookeeper_key: PathBuf,
}

/// The client would take `tcp://` for leave to skip TLS, and panics at a name that TLS cannot send.
pub fn hosts(text: &str) -> Result<String, String> {
    let is_server = |(host, port): (&str, &str)| {
        ServerName::try_from(host.trim_matches(['[', ']'])).is_ok() && port.parse::<u16>().is_ok_and(|port| port > 0)
    };
    let last = text.rfind(',').unwrap_or(0);
    let servers = &text[..text[last..].find('/').map_or(text.len(), |at| last + at)];
    match servers.split(',').find(|server| !server.rsplit_once(':').is_some_and(is_server)) {
        Some(bad) => Err(format!("{bad:?} is not a server; write it as HOST:PORT, such as zk1.example.com:2281")),
        None => Ok(text.into()),
    }
}

impl Address {
    fn tls(&self) -> Result<TlsOptions> {
        let read = |path| anyhow::Ok(String::from_utf8_lossy(&files::read(path)?.1).into_owned());
        let (ca, cert, key) = (read(&self.zookeeper_ca)?, read(&self.zookeeper_cert)?, read(&self.zookeeper_key)?);
        let tls = TlsOptions::new().with_pem_ca(&ca).context("--zookeeper-ca must be a PEM certificate")?;
        let tls = tls.with_pem_identity(&cert, &key);
        Ok(with_any_name(tls.context("--zookeeper-cert and --zookeeper-key must be a PEM certificate and its key")?))
    }
}

/// Zuul's `zk-ca.sh` gives servers no subject alternative name, and rustls accepts no other kind of name.
#[expect(unsafe_code, reason = "the crate marks it so to draw attention, and has no other way to do this")]
fn with_any_name(tls: TlsOptions) -> TlsOptions {
    // SAFETY: it only sets a flag, and no memory is at stake. The certificate must still be signed by the given CA.
    unsafe { tls.with_no_hostname_verification() }
}

/// Something in ZooKeeper that is read as one, by the name of its znode.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Registration(String),
    Request(String),
    Record(String),
}

impl Key {
    /// What a change at this path is a change of.
    pub fn at(path: &str) -> Option<Self> {
        let under = |folder| Some(path.strip_prefix(folder)?.strip_prefix('/')?.split('/').next()?.to_owned());
        let request = under(REQUESTS).or_else(|| under(REQUEST_LOCKS)).map(Self::Request);
        request.or_else(|| under(NODES).map(Self::Record)).or_else(|| under(REGISTRY).map(Self::Registration))
    }

    fn path(&self) -> String {
        match self {
            Self::Registration(name) => format!("{REGISTRY}/{name}"),
            Self::Request(id) => format!("{REQUESTS}/{id}"),
            Self::Record(id) => format!("{NODES}/{id}"),
        }
    }

    fn lock_folder(&self) -> String {
        match self {
            Self::Request(id) => format!("{REQUEST_LOCKS}/{id}"),
            Self::Registration(_) | Self::Record(_) => format!("{}/lock", self.path()),
        }
    }
}

/// The path of our contender, which holds the lock.
pub struct Lock(String);

/// One session. It ends when this is dropped.
pub struct Store(Client);

/// Ends at the first news of the session. The client panics if it is asked for more after the last.
pub fn changed_paths(events: impl Stream<Item = WatchedEvent>) -> impl Stream<Item = String> {
    events.take_while(|event| ready(event.event_type != EventType::Session)).map(|event| event.path)
}

fn mode(mode: CreateMode) -> CreateOptions<'static> {
    mode.with_acls(Acls::anyone_all())
}

/// `None` if another process got there first.
fn unless_overtaken<T>(reply: Reply<T>) -> Reply<Option<T>> {
    match reply {
        Err(Error::NoNode | Error::NodeExists | Error::NotEmpty | Error::BadVersion) => Ok(None),
        reply => reply.map(Some),
    }
}

fn is_committed<T>(reply: Result<T, MultiWriteError>) -> Reply<bool> {
    Ok(unless_overtaken(reply.map_err(Error::from))?.is_some())
}

impl Store {
    /// The files are read anew each time, as they may have been renewed.
    pub async fn connect(address: &Address) -> Result<Self> {
        let connector = Client::connector().with_tls(address.tls()?).with_session_timeout(SESSION).with_fail_eagerly();
        let client = connector.secure_connect(&address.zookeeper).await.with_context(|| {
            format!(
                "cannot connect to ZooKeeper at {}; check that this is its TLS port, that --zookeeper-ca signed its \
                 certificate, and that it trusts --zookeeper-cert",
                address.zookeeper
            )
        })?;
        for folder in [REQUESTS, REQUEST_LOCKS, NODES, REGISTRY] {
            let made = client.mkdir(folder, &mode(CreateMode::Persistent)).await;
            made.with_context(|| format!("cannot make {folder} in ZooKeeper at {}", address.zookeeper))?;
        }
        Ok(Self(client))
    }

    /// A name for this Zuul, which all of its launchers agree on.
    pub async fn site(&self) -> Reply<String> {
        Ok(format!("zuul-{:x}-", self.0.get_data(ROOT).await?.1.ctime))
    }

    /// The paths that change, until the connection is lost.
    pub async fn watch(&self) -> Reply<impl Stream<Item = String>> {
        let watcher = self.0.watch(ROOT, AddWatchMode::PersistentRecursive).await?;
        Ok(changed_paths(stream::unfold(watcher, |mut it| async { Some((it.changed().await, it)) })))
    }

    async fn children(&self, folder: &str) -> Reply<Vec<String>> {
        Ok(unless_overtaken(self.0.list_children(folder).await)?.unwrap_or_default())
    }

    /// The names of the contenders, that of the holder first.
    async fn contenders(&self, key: &Key) -> Reply<Vec<String>> {
        let mut names = self.children(&key.lock_folder()).await?;
        names.retain(|name| name.contains(CONTENDER));
        names.sort_by_cached_key(|name| name.rsplit(CONTENDER).next().map(str::to_owned));
        Ok(names)
    }

    async fn data(&self, key: &Key) -> Reply<Option<(Vec<u8>, i32)>> {
        Ok(unless_overtaken(self.0.get_data(&key.path()).await)?.map(|(bytes, stat)| (bytes, stat.version)))
    }

    pub async fn request(&self, id: &str) -> Reply<Option<Request>> {
        let key = Key::Request(id.into());
        let (data, contenders) = futures::try_join!(self.data(&key), self.contenders(&key))?;
        Ok(data.and_then(|(bytes, version)| Request::read(id, &bytes, version, !contenders.is_empty())))
    }

    pub async fn record(&self, id: &str) -> Reply<Option<Record>> {
        let key = Key::Record(id.into());
        let Some(record) = self.data(&key).await?.and_then(|(bytes, version)| Record::read(&bytes, version)) else {
            return Ok(None);
        };
        Ok(Some(Record { is_locked: !self.contenders(&key).await?.is_empty(), ..record }))
    }

    async fn registration(&self, name: &str) -> Reply<Option<Registration>> {
        Ok(self.data(&Key::Registration(name.into())).await?.and_then(|(bytes, _)| Registration::read(&bytes)))
    }

    /// Reads these again, all at once.
    pub async fn refresh(&self, view: &mut View, keys: impl IntoIterator<Item = Key>) -> Reply<()> {
        fn put<T>(map: &mut std::collections::BTreeMap<String, T>, name: String, value: Option<T>) {
            match value {
                Some(value) => map.insert(name, value),
                None => map.remove(&name),
            };
        }
        let view = &std::cell::RefCell::new(view);
        let read = |key| async move {
            match key {
                Key::Registration(name) => {
                    self.registration(&name).await.map(|it| put(&mut view.borrow_mut().registry, name, it))
                }
                Key::Request(id) => self.request(&id).await.map(|it| put(&mut view.borrow_mut().requests, id, it)),
                Key::Record(id) => self.record(&id).await.map(|it| put(&mut view.borrow_mut().records, id, it)),
            }
        };
        try_join_all(keys.into_iter().map(read)).await.map(drop)
    }

    /// Everything, no older than this call, with the records read after the requests.
    pub async fn view(&self) -> Reply<View> {
        self.0.sync(ROOT).await?;
        let mut view = View::default();
        self.refresh(&mut view, self.children(REGISTRY).await?.into_iter().map(Key::Registration)).await?;
        self.refresh(&mut view, self.children(REQUESTS).await?.into_iter().map(Key::Request)).await?;
        self.refresh(&mut view, self.children(NODES).await?.into_iter().map(Key::Record)).await?;
        Ok(view)
    }

    /// Returns the name of the znode, which lasts as long as the session.
    pub async fn register(&self, pool: &Registration) -> Reply<String> {
        let (path, data) = (format!("{REGISTRY}/{}-", pool.provider), pool.to_json().to_string());
        let (_, number) = self.0.create(&path, data.as_bytes(), &mode(CreateMode::EphemeralSequential)).await?;
        Ok(format!("{}-{number}", pool.provider))
    }

    pub async fn unregister(&self, name: String) -> Reply<()> {
        self.0.delete(&Key::Registration(name).path(), None).await
    }

    /// Returns the new version, unless it has gone or no longer has `version`.
    pub async fn write(&self, key: &Key, data: &str, version: Option<i32>) -> Reply<Option<i32>> {
        Ok(unless_overtaken(self.0.set_data(&key.path(), data.as_bytes(), version).await)?.map(|stat| stat.version))
    }

    /// Takes the lock, if it is free.
    pub async fn lock(&self, key: &Key) -> Reply<Option<Lock>> {
        let (folder, name) = (key.lock_folder(), format!("{:032x}{CONTENDER}", rand::random::<u128>()));
        unless_overtaken(self.0.create(&folder, &[], &mode(CreateMode::Persistent)).await)?;
        let created = self.0.create(&format!("{folder}/{name}"), &[], &mode(CreateMode::EphemeralSequential)).await;
        let Some((_, number)) = unless_overtaken(created)? else { return Ok(None) };
        let lock = Lock(format!("{folder}/{name}{number}"));
        if self.contenders(key).await?.first().is_some_and(|first| first.starts_with(&name)) {
            return Ok(Some(lock));
        }
        self.unlock(lock).await.map(|()| None)
    }

    pub async fn unlock(&self, lock: Lock) -> Reply<()> {
        unless_overtaken(self.0.delete(&lock.0, None).await).map(drop)
    }

    /// Returns the record's ID.
    pub async fn add_record(&self, record: &Value) -> Reply<String> {
        let (path, data) = (format!("{NODES}/"), record.to_string());
        Ok(self.0.create(&path, data.as_bytes(), &mode(CreateMode::PersistentSequential)).await?.1.to_string())
    }

    /// Writes the records and the request, or, if the request has changed or gone, nothing.
    pub async fn fulfil(&self, request: &Request, data: &str, records: &[(String, Value)]) -> Reply<bool> {
        let mut writes = self.0.new_multi_writer();
        for (id, record) in records {
            writes.add_set_data(&Key::Record(id.clone()).path(), record.to_string().as_bytes(), None)?;
        }
        writes.add_set_data(&Key::Request(request.id.clone()).path(), data.as_bytes(), Some(request.version))?;
        is_committed(writes.commit().await)
    }

    /// Removes a record with its lock, unless it has changed or another contender has come meanwhile.
    pub async fn remove(&self, key: &Key, version: i32, lock: &Lock) -> Reply<()> {
        let mut writes = self.0.new_multi_writer();
        writes.add_delete(&lock.0, None)?;
        writes.add_delete(&key.lock_folder(), None)?;
        writes.add_delete(&key.path(), Some(version))?;
        if !is_committed(writes.commit().await)? {
            tokio::time::sleep(RETRY_PAUSE).await;
        }
        Ok(())
    }

    /// Removes the empty lock folders of requests that have gone.
    pub async fn tidy(&self) -> Reply<()> {
        let (folders, requests) = (self.children(REQUEST_LOCKS).await?, self.children(REQUESTS).await?);
        for id in folders.into_iter().filter(|id| !requests.contains(id)) {
            unless_overtaken(self.0.delete(&Key::Request(id).lock_folder(), None).await)?;
        }
        Ok(())
    }
}
