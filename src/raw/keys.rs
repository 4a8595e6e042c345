//! Every label, annotation and name that nodepool writes. Live nodes carry these, so none may change meaning.

/// Our API group.
pub const GROUP: &str = "nodepool.dev";
/// The group and version of our kinds.
pub const API_VERSION: &str = "nodepool.dev/v1alpha1";
/// How the keys that are reserved for nodepool begin.
pub const PREFIX: &str = "nodepool.dev/";
/// The name of our scheduling gate.
pub const GATE: &str = "nodepool.dev/quota";
/// Keeps a pool or a sandbox until the keeper has cleaned up after it.
pub const FINALIZER: &str = "nodepool.dev/cleanup";

// Labels that a user sets.
/// The name of the pool's label that is asked for.
pub const LABEL: &str = "nodepool.dev/label";
/// The request ID, made label-safe.
pub const REQUEST: &str = "nodepool.dev/request";
/// On a namespace: a pool may take it over.
pub const ADOPT: &str = "nodepool.dev/adopt";

// Labels that admission or the keeper sets.
/// On workloads, and on the namespaces where the webhook is on.
pub const POOL: &str = "nodepool.dev/pool";
/// `true` on nodes that the keeper may end: held ones and warm ones.
pub const LEASED: &str = "nodepool.dev/leased";
/// `true` on a node that is nobody's yet.
pub const WARM: &str = "nodepool.dev/warm";
/// On a sandbox's namespace and members: the sandbox's UID.
pub const SANDBOX: &str = "nodepool.dev/sandbox";
/// On what the keeper made for a node, and on a VM's instance: the node's ID.
pub const NODE: &str = "nodepool.dev/node";

/// `user` or `runner`, on a Role of the keeper's that belongs to no node, and on its binding.
pub const POOL_ROLE: &str = "nodepool.dev/pool-role";
/// On a cluster's VMs and their launcher pods: the member's name.
pub const MEMBER: &str = "nodepool.dev/member";

/// On a namespace of a pool that shares fairly: a random value, or nothing while that is being set up. It turns on the
/// stamping of pod templates.
pub const SEAL: &str = "nodepool.dev/seal";
/// `true` on a namespace of a pool with `privateWorkloads`.
pub const PRIVATE: &str = "nodepool.dev/private-workloads";
/// `true` on a namespace that is in a pool by its `namespaceSelector`, until it has been put back as it was.
pub const JOINED: &str = "nodepool.dev/joined";
/// The labels that a namespace gets by joining a pool.
pub const NAMESPACE_MARKS: [&str; 4] = [POOL, JOINED, PRIVATE, SEAL];

/// Kubernetes' own label for the Pod Security level of a namespace.
pub const POD_SECURITY_LABEL: &str = "pod-security.kubernetes.io/enforce";

// Zuul Nodepool's labels.
/// The node's ID.
pub const NODE_ID: &str = "nodepool_node_id";
/// The name of its label.
pub const NODE_LABEL: &str = "nodepool_node_label";
/// The pool's `poolName`.
pub const POOL_NAME: &str = "nodepool_pool_name";
/// The pool's `provider`.
pub const PROVIDER_NAME: &str = "nodepool_provider_name";

// Annotations that a user sets when creating a node.
/// The request ID as it was given.
pub const REQUEST_ID: &str = "nodepool.dev/request-id";
/// How many nodes the request has.
pub const REQUEST_SIZE: &str = "nodepool.dev/request-size";
/// Which of them this is, from 0.
pub const REQUEST_INDEX: &str = "nodepool.dev/request-index";
/// A whole number; higher is served first.
pub const PRIORITY: &str = "nodepool.dev/priority";
/// `true` fails the request when there is no room.
pub const NO_QUEUE: &str = "nodepool.dev/no-queue";
/// `true` lets the keeper end the node for another tenant's guarantee.
pub const PREEMPTIBLE: &str = "nodepool.dev/preemptible";
/// The tenant that a delegate acts for. Admission also copies it from the pool's `tenantLabel`.
pub const TENANT: &str = "nodepool.dev/tenant";
/// A JSON map.
pub const TAGS: &str = "nodepool.dev/tags";

/// `true` says that the sender wrote nothing but a name and a label, whatever other webhooks add before ours sees it.
/// It is outside [`PREFIX`], where an older server would refuse it.
pub const BARE: &str = "request.nodepool.dev/bare";

// Annotations that the holder may also change later.
/// The length of the lease, counted from its start.
pub const TTL: &str = "nodepool.dev/ttl";
/// Any text. While present it must keep changing, or the node is ended, with those of its request that have none.
pub const HEARTBEAT: &str = "nodepool.dev/heartbeat";
/// A [`crate::node::Hold`], as JSON.
pub const HOLD: &str = "nodepool.dev/hold";
/// `true` asks the keeper for a ServiceAccount that reaches this node alone.
pub const CREDENTIALS: &str = "nodepool.dev/credentials";
/// When the node is released, do not wait for a cluster's workers to go first. See also [`crate::node::FORCE_NOW`].
pub const FORCED: &str = "nodepool.dev/forced";

// Annotations that admission stamps.
/// The user name of whoever has leased the node.
pub const HOLDER: &str = "nodepool.dev/holder";
/// Who made a workload that is not leased, for their quotas.
pub const CREATOR: &str = "nodepool.dev/creator";
/// The holder's or creator's groups, as a JSON list.
pub const GROUPS: &str = "nodepool.dev/groups";
/// On a pod template and its pods: the [`SEAL`] under which [`CREATOR`] and [`GROUPS`] were stamped there. It is outside
/// [`PREFIX`], since templates outlive an install, and an older server would refuse their pods.
pub const SEALED: &str = "author.nodepool.dev/seal";
/// The UID of the pool that leased the node: the proof that it is ours.
pub const POOL_UID: &str = "nodepool.dev/pool-uid";
/// A digest of the label's settings, on nodes that have nothing but those.
pub const FINGERPRINT: &str = "nodepool.dev/fingerprint";
/// What the node is charged beyond what its spec shows, as a JSON map.
pub const EXTRA_CHARGE: &str = "nodepool.dev/extra-charge";
/// What each worker of a cluster is charged, as a JSON map.
pub const WORKER_CHARGE: &str = "nodepool.dev/worker-charge";
/// On a gated VM: the run strategy that it gets when the gate opens.
pub const RUN_STRATEGY: &str = "nodepool.dev/run-strategy";
/// `namespace`, `pod` or `cluster`, on a sandbox.
pub const TYPE: &str = "nodepool.dev/type";

// Annotations that only the keeper writes.
/// What a fence changes.
pub const EPOCH: &str = "nodepool.dev/epoch";
/// When the gate opened, or the node was handed over.
pub const STARTED: &str = "nodepool.dev/started";
/// On a warm node that was handed over: when its request was made.
pub const ASKED_AT: &str = "nodepool.dev/asked-at";
/// A [`crate::node::Reclaimed`], as JSON.
pub const RECLAIMED: &str = "nodepool.dev/reclaimed";
/// When the node first became ready.
pub const READY_AT: &str = "nodepool.dev/ready-at";
/// When its hold began.
pub const HELD_SINCE: &str = "nodepool.dev/held-since";
/// A [`crate::node::Waiting`], as JSON.
pub const WAITING: &str = "nodepool.dev/waiting";
/// A [`crate::node::Failure`], as JSON.
pub const FAILURE: &str = "nodepool.dev/failure";
/// On a warm node that was handed over: the UID of the gated node in whose place it serves.
pub const REPLACES: &str = "nodepool.dev/replaces";
/// On a gated node, from a keeper of 0.1.0: the UID of the warm node that is to serve in its place.
pub const REPLACED_BY: &str = "nodepool.dev/replaced-by";
/// A digest of who may enter the node, written once they can.
pub const ACCESS: &str = "nodepool.dev/access";
/// On a user's Role: the workloads that it opens to its [`HOLDER`], with spaces between.
pub const OPENS: &str = "nodepool.dev/opens";
/// A [`crate::node::Stuck`], as JSON.
pub const STUCK: &str = "nodepool.dev/stuck";
/// On a warm node: a digest of the versions that its Secrets had when its gate opened.
pub const SECRETS: &str = "nodepool.dev/secrets";
/// On a user's `Manual` VM: when the stop began whose next start has been let in.
pub const OPENED_AFTER: &str = "nodepool.dev/opened-after";
/// The machine that a VM runs on.
pub const HOST: &str = "nodepool.dev/host";
/// Where a VM's SSH server answers, as `host:port`: at its Service if it has one.
pub const ADDRESS: &str = "nodepool.dev/address";
/// On a worker that is leaving its cluster: since when.
pub const DRAINING: &str = "nodepool.dev/draining";
/// On a sandbox's namespace: the sandbox, as `NAMESPACE/NAME`.
pub const OWNER: &str = "nodepool.dev/owner";
/// On a namespace that a pool created: that pool's UID.
pub const CREATED_BY: &str = "nodepool.dev/created-by";
/// On a namespace whose Pod Security label the keeper relaxed: what it was, or nothing.
pub const POD_SECURITY_WAS: &str = "nodepool.dev/pod-security-was";

/// The ServiceAccount of a sandbox's holder, in the sandbox's namespace.
pub const SANDBOX_ACCOUNT: &str = "nodepool-sandbox-user";

// Entries of the Secret that the keeper makes for a VM or a cluster.
/// The account to log in to.
pub const SSH_USER: &str = "ssh-user";
/// The user's key, in OpenSSH's format.
pub const SSH_PRIVATE_KEY: &str = "ssh-privatekey";
/// The host's public key: `ssh-ed25519 AAAA...`.
pub const SSH_HOST_KEY: &str = "ssh-hostkey";
/// The guest's cloud-config.
pub const USER_DATA: &str = "userdata";
/// A cluster's admin kubeconfig. Its certificate is also valid for the name `kubernetes`.
pub const KUBECONFIG: &str = "kubeconfig";
