//! A model of the API server and the kubelet: versioned JSON objects, and one ordered log of changes for each watch.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    rc::Rc,
};

use jiff::Timestamp;
use nodepool::{
    api::User,
    ask::{self, Ask},
    catalog::Catalog,
    index::Index,
    json::Json,
    keys,
    kinds::Kind,
    node::Node,
    preview::{self, Caller},
    snapshot::Namespace,
};
use serde_json::{Value, json};

/// One for each kind of workload, then these two. Each is in order, but any may be ahead of another.
pub const WATCHES: usize = 5;
pub const NAMESPACES: usize = 3;
pub const CATALOG: usize = 4;

#[derive(Clone)]
pub enum Change {
    Put(Rc<Node>),
    Gone(Rc<Node>),
    Namespace(String, Option<Namespace>),
    Catalog(Rc<Catalog>),
}

#[derive(Clone)]
pub struct Object {
    pub value: Value,
    pub node: Rc<Node>,
}

#[derive(Clone)]
pub struct Cluster {
    pub now: Timestamp,
    pub catalog: Rc<Catalog>,
    /// By ID, which no two share.
    pub objects: BTreeMap<String, Object>,
    pub namespaces: BTreeMap<String, Namespace>,
    pub logs: [Vec<Change>; WATCHES],
    /// The pods and namespaces that do not go by themselves once they are deleted.
    pub pinned: BTreeSet<String>,
    version: u64,
}

/// Everyone but `cy` is in the group `team`.
pub fn user(name: &str) -> User {
    User { username: name.into(), groups: if name == "cy" { Vec::new() } else { vec!["team".into()] } }
}

impl Cluster {
    pub fn new(catalog: Rc<Catalog>) -> Self {
        let (objects, namespaces, logs, pinned) = Default::default();
        Self { now: Timestamp::constant(1_800_000_000, 0), catalog, objects, namespaces, logs, pinned, version: 0 }
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.objects.values().map(|object| &*object.node)
    }

    pub fn ids(&self, wanted: impl Fn(&Node) -> bool) -> Vec<String> {
        self.nodes().filter(|node| wanted(node)).map(|node| node.id.clone()).collect()
    }

    pub fn configure(&mut self, catalog: Rc<Catalog>) {
        self.logs[CATALOG].push(Change::Catalog(Rc::clone(&catalog)));
        self.catalog = catalog;
    }

    pub fn edit_catalog(&mut self, edit: impl FnOnce(&mut Catalog)) {
        let mut catalog = Catalog::clone(&self.catalog);
        edit(&mut catalog);
        self.configure(Rc::new(catalog));
    }

    /// Creates one node of a request, as the plugin would.
    pub fn ask(&mut self, pool: &str, label: &str, username: &str, id: &str, ask: &Ask) {
        let mut object = self.admitted(pool, Some(label), user(username));
        object["metadata"]["labels"][keys::REQUEST] = ask::request_key(&ask.request_id).into();
        json_patch::merge(&mut object["metadata"]["annotations"], &ask.annotations());
        self.create(id, object);
    }

    /// Creates a user's own pod of one CPU.
    pub fn submit(&mut self, pool: &str, username: &str, id: &str) {
        self.create(id, self.admitted(pool, None, user(username)));
    }

    pub fn stock(&mut self, pool: &str, label: &str, id: &str) {
        let keeper = User { username: self.catalog.accounts.keeper.clone(), groups: Vec::new() };
        self.create(id, self.admitted(pool, Some(label), keeper));
    }

    /// What the real admission makes of a bare node, or of a plain pod, less what the keeper does not read.
    fn admitted(&self, pool: &str, label: Option<&str>, user: User) -> Value {
        thread_local!(static KNOWN: RefCell<HashMap<String, Value>> = RefCell::default());
        let policy = self.catalog.pool(pool).unwrap();
        let (pool, offer) = (&policy.pool, label.map(|label| policy.offer(label).unwrap()));
        let terms = (pool.uid(), pool.spec.enforcement, offer.map(|offer| &offer.fingerprint), &user.username);
        let key = format!("{terms:?}");
        let admit = || {
            let resources = json!({"requests": {"cpu": "1"}});
            let own = json!({"kind": "Pod", "spec": {"containers": [{"image": "app", "resources": resources}]}});
            let bare = offer.map_or(own, |offer| ask::bare(&offer.label, pool.namespace(), "node"));
            let index = Index::new(Catalog::clone(&self.catalog));
            let mut object = preview::submit(&index, pool, &Caller { user, member: true }, &bare).unwrap().object;
            if object["kind"] == "Pod" {
                let container =
                    json!({"resources": {"requests": object["spec"]["containers"][0]["resources"]["requests"]}});
                object["spec"] =
                    json!({"containers": [container], "schedulingGates": object["spec"]["schedulingGates"]});
            }
            object
        };
        KNOWN.with_borrow_mut(|known| known.entry(key).or_insert_with(admit).clone())
    }

    pub fn create(&mut self, id: &str, mut object: Value) {
        let metadata = &mut object["metadata"];
        metadata["name"] = id.into();
        metadata["uid"] = format!("{:08x}-uid", self.version).into();
        metadata["creationTimestamp"] = format!("{:.0}", self.now).into();
        self.store(object);
    }

    /// Applies a merge patch, if the object is there and meets the patch's preconditions.
    pub fn patch(&mut self, id: &str, patch: &Value) -> bool {
        if !self.meets(id, patch) {
            return false;
        }
        let mut object = self.objects.remove(id).unwrap().value;
        let gates = patch["spec"]["schedulingGates"].items();
        let mut kept = if gates.is_empty() { Vec::new() } else { object["spec"]["schedulingGates"].items().to_vec() };
        json_patch::merge(&mut object, patch);
        if !gates.is_empty() {
            kept.retain(|gate| !gates.iter().any(|gone| gone["name"] == gate["name"] && gone["$patch"] == "delete"));
            object["spec"]["schedulingGates"] = kept.into();
        }
        self.store(object);
        true
    }

    pub fn annotate(&mut self, id: &str, key: &str, value: impl Into<Value>) {
        self.patch(id, &json!({"metadata": {"annotations": {key: value.into()}}}));
    }

    pub fn meets(&self, id: &str, patch: &Value) -> bool {
        let is = |field: &str, value: &str| patch["metadata"][field].as_str().is_none_or(|wanted| wanted == value);
        self.objects
            .get(id)
            .is_some_and(|Object { node, .. }| is("uid", &node.uid) && is("resourceVersion", &node.version))
    }

    /// What has a finalizer or a running container stays, as terminating.
    pub fn delete(&mut self, id: &str) {
        if self.objects.get(id).is_some_and(|object| !object.node.deleting) {
            self.patch(id, &json!({"metadata": {"deletionTimestamp": format!("{:.0}", self.now)}}));
        }
    }

    /// What the keeper's force comes to: finalizers and machines are passed over, but a namespace may still not go.
    pub fn force(&mut self, node: &Node) -> bool {
        if !self.meets(&node.id, &json!({"metadata": {"uid": node.uid}})) {
            return true;
        }
        if node.kind() != Kind::Sandbox {
            let gone = self.objects.remove(&node.id).unwrap().node;
            self.logs[node.kind() as usize].push(Change::Gone(gone));
        } else if !self.objects[&node.id].node.is_emptied() {
            self.annotate(&node.id, keys::STUCK, r#"{"cause": "its namespace is terminating", "empty": true}"#);
        }
        true
    }

    fn store(&mut self, mut value: Value) {
        self.version += 1;
        value["metadata"]["resourceVersion"] = self.version.to_string().into();
        let kind = Kind::ALL.into_iter().find(|kind| value["kind"] == kind.name()).unwrap();
        let node = Rc::new(Node::read(kind, &value));
        if node.deleting && node.sandbox.as_ref().map_or(!node.is_charged(), |sandbox| !sandbox.has_finalizer) {
            self.logs[kind as usize].push(Change::Gone(node));
        } else {
            self.logs[kind as usize].push(Change::Put(Rc::clone(&node)));
            self.objects.insert(node.id.clone(), Object { value, node });
        }
    }

    /// The kubelet's next move on a pod or a VM, if it has one.
    pub fn kubelet(&mut self, id: &str) -> bool {
        let node = Rc::clone(&self.objects[id].node);
        match node.kind() {
            Kind::Sandbox => false,
            _ if node.deleting && self.pinned.contains(id) => false,
            kind if node.deleting => {
                self.objects.remove(id);
                self.logs[kind as usize].push(Change::Gone(node));
                true
            }
            _ if node.gated || !self.objects[id].value["status"].is_null() => false,
            Kind::Pod => self.patch(id, &json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}})),
            Kind::Vm => self.patch(id, &json!({"status": {"created": true, "ready": true}})),
        }
    }

    /// Ends a running pod.
    pub fn kill(&mut self, id: &str) {
        self.patch(id, &json!({"status": {"phase": "Failed", "reason": "Evicted", "message": "out of disk"}}));
    }

    pub fn put_namespace(&mut self, name: &str, namespace: Option<Namespace>) {
        self.logs[NAMESPACES].push(Change::Namespace(name.into(), namespace.clone()));
        match namespace {
            Some(namespace) => self.namespaces.insert(name.into(), namespace),
            None => self.namespaces.remove(name),
        };
    }

    pub fn delete_namespace(&mut self, name: &str) {
        if let Some(namespace) = self.namespaces.get(name).filter(|namespace| namespace.terminating.is_none()) {
            let cause = if self.pinned.contains(name) { "something remains" } else { "" };
            self.put_namespace(name, Some(Namespace { terminating: Some(cause.into()), ..namespace.clone() }));
        }
    }

    /// The namespace controller finishes those that nothing holds up. Returns whether there were any.
    pub fn finish_namespaces(&mut self) -> bool {
        let done = self.namespaces.iter().filter(|(_, namespace)| namespace.terminating.as_deref() == Some(""));
        let done: Vec<_> = done.map(|(name, _)| name.clone()).collect();
        for name in &done {
            self.put_namespace(name, None);
        }
        !done.is_empty()
    }

    /// Lets the namespaces go that something held up.
    pub fn unpin(&mut self) {
        for name in std::mem::take(&mut self.pinned) {
            if self.namespaces.get(&name).is_some_and(|namespace| namespace.terminating.is_some()) {
                self.put_namespace(&name, None);
            }
        }
    }

    /// Lets the kubelet and the namespace controller do all that they can. Returns whether they did anything.
    pub fn catch_up(&mut self) -> bool {
        let ids = self.ids(|node| node.deleting || (!node.gated && node.ready_at.is_none()));
        ids.iter().fold(self.finish_namespaces(), |moved, id| self.kubelet(id) | moved)
    }
}
