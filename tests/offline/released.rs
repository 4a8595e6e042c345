//! Every public path of 0.1.0. That this compiles is the test.
#![expect(unused_imports, reason = "they only have to resolve")]

use nodepool::access::{
    ADMINS as _, Grant as _, KEEPER as _, Standing as _, USERS as _, account as _, grants as _, owned_metadata as _,
};
use nodepool::admission::{
    BadReview as _, Decision as _, GROWTH as _, HOLDER as _, INVALID as _, LABEL as _, MAX_REVIEW_BYTES as _,
    NO_POOL as _, Operation as _, QUOTA as _, REQUEST as _, RESERVED as _, Review as _, TAKEOVER as _, Target as _,
    Verdict as _, identity_labels as _, mutate as _, validate as _,
};
use nodepool::amounts::{Amounts as _, NODES as _, is_device as _};
use nodepool::api::crd::{MAX_ENTRIES as _, all as _};
use nodepool::api::{
    Bus as _, ClusterLabel as _, Condition as _, Custom as _, DataSource as _, Disk as _, Enforcement as _,
    Fragment as _, Label as _, LabelStatus as _, Lease as _, Matcher as _, Member as _, NamespaceLabel as _,
    NodeSandbox as _, Phase as _, PodLabel as _, PodSecurity as _, Pool as _, PoolQuota as _, PoolQuotaSpec as _,
    PoolQuotaStatus as _, PoolSpec as _, PoolStatus as _, PullPolicy as _, Resources as _, SandboxSpec as _,
    SandboxStatus as _, SecretName as _, ServiceType as _, Spec as _, Subject as _, SubjectKind as _, User as _,
    VmLabel as _, VmService as _, WhenFull as _, Workers as _,
};
use nodepool::ask::{Ask as _, MAX_REQUEST_SIZE as _, bare as _, request_key as _};
use nodepool::catalog::{
    Accounts as _, Catalog as _, Findings as _, KUBEVIRT_ACCOUNTS as _, Offer as _, Policy as _, render_pod as _,
    render_vm as _, validate_pool as _, validate_quota as _,
};
use nodepool::documents::{
    Dialect as _, Document as _, Error as _, Location as _, MAX_ALIAS_BYTES as _, MAX_BYTES as _, MAX_DEPTH as _,
    VALUE_BYTES as _, decode as _, parse as _, read as _, to_yaml as _, to_yaml_stream as _,
};
use nodepool::draft::{Draft as _, Path as _};
use nodepool::home::{is_inhabited_by as _, relax_pod_security as _, restore_pod_security as _};
use nodepool::import::{
    File as _, Finding as _, Flavor as _, Import as _, Options as _, SenlinOptions as _, Severity as _,
    Surroundings as _, import as _, subject as _,
};
use nodepool::index::{Claim as _, Index as _};
use nodepool::json::{Json as _, to_text as _, to_value as _};
use nodepool::keeper::{
    Action as _, Chore as _, Event as _, Ledger as _, Outcome as _, PoolStep as _, Receipt as _, Step as _, Why as _,
    patch as _, plan as _,
};
use nodepool::keys::{
    ACCESS as _, ADDRESS as _, ADOPT as _, API_VERSION as _, CREATED_BY as _, CREATOR as _, CREDENTIALS as _,
    DRAINING as _, EPOCH as _, EXTRA_CHARGE as _, FAILURE as _, FINALIZER as _, FINGERPRINT as _, FORCED as _,
    GATE as _, GROUP as _, GROUPS as _, HEARTBEAT as _, HELD_SINCE as _, HOLD as _, HOLDER as _, HOST as _,
    KUBECONFIG as _, LABEL as _, LEASED as _, MEMBER as _, NO_QUEUE as _, NODE as _, NODE_ID as _, NODE_LABEL as _,
    OWNER as _, POD_SECURITY_WAS as _, POOL as _, POOL_NAME as _, POOL_UID as _, PREFIX as _, PRIORITY as _,
    PROVIDER_NAME as _, READY_AT as _, REPLACED_BY as _, REQUEST as _, REQUEST_ID as _, REQUEST_INDEX as _,
    REQUEST_SIZE as _, RUN_STRATEGY as _, SANDBOX as _, SANDBOX_ACCOUNT as _, SSH_HOST_KEY as _, SSH_PRIVATE_KEY as _,
    SSH_USER as _, STARTED as _, TAGS as _, TTL as _, TYPE as _, USER_DATA as _, WAITING as _, WARM as _,
    WORKER_CHARGE as _,
};
use nodepool::kinds::pod::inject::{is_bare as _, label as _, resolve as _, resources as _};
use nodepool::kinds::pod::template::spec as _;
use nodepool::kinds::pod::{
    CONTAINER_LISTS as _, DEFAULT_CONTAINER as _, bare_spec as _, charge as _, is_gated as _, limits as _,
    main_container as _, opening as _, read as _, requests as _,
};
use nodepool::kinds::sandbox::cluster::{
    API_PORT as _, CONTROL_PLANE as _, PROGRESS_PORT as _, Progress as _, Recipe as _, Seen as _, Tending as _,
    addresses as _, bootstrap_secret as _, tend as _, token_from as _,
};
use nodepool::kinds::sandbox::furniture::{
    NAME as _, POD_SECURITY_LABEL as _, default_account as _, envelope as _, labels as _, member_pod as _,
    namespace as _, network_policy as _, pull_secrets as _, still_fits as _,
};
use nodepool::kinds::sandbox::{Owner as _, namespace_of as _, owner_of as _, read as _};
use nodepool::kinds::vm::cloud_init::{Keys as _, user_data as _};
use nodepool::kinds::vm::inject::{STRATEGIES as _, gate as _, is_bare as _, label as _, resources as _};
use nodepool::kinds::vm::service::{address as _, hosts as _, join as _, object as _};
use nodepool::kinds::vm::template::{
    INSTANCE as _, ROOT_DISK as _, SEED_DISK as _, SSH_PORT as _, kept_disks as _, placement as _, spec as _,
};
use nodepool::kinds::vm::{
    bare_spec as _, instancetype_size as _, is_halted as _, is_helper_pod as _, opening as _, read as _, size as _,
    strategy as _,
};
use nodepool::kinds::{Kind as _, NodeType as _};
use nodepool::names::{
    MAX_ID as _, MAX_LABEL as _, digest as _, dns_safe as _, hex as _, is_dns_label as _, is_label_value as _,
    is_qualified as _, label_safe as _, label_unique as _, nearest as _, node_id as _, suggestion as _, way_out as _,
};
use nodepool::node::{
    Failure as _, FailureKind as _, HEARTBEAT_EVERY as _, HEARTBEAT_LAPSE as _, Health as _, Hold as _, Node as _,
    Sandbox as _, State as _, Tenure as _, Ticket as _, Waiting as _,
};
use nodepool::object::{Object as _, pool_quotas as _, pools as _, resource as _};
use nodepool::preview::{
    Caller as _, Change as _, Outcome as _, audit as _, enforcing as _, request as _, submit as _,
};
use nodepool::rules::{Grants as _, MAX_NODE as _, RULES as _, Rule as _, Violation as _, Workload as _, check as _};
use nodepool::snapshot::{Entry as _, Helper as _, Namespace as _, Snapshot as _, Workloads as _};
use nodepool::template::{Error as _, Request as _, render as _};
use nodepool::usage::{Limit as _, Scope as _, Shortfall as _, Usage as _, limits as _};
use nodepool::{Amounts as _, BadQuantity as _, BadSpan as _, Problem as _, Quantity as _, Span as _};
