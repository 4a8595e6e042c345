//! Prometheus metrics. Labels are rule IDs, fixed words, and names that only admins choose.

use std::{collections::BTreeMap, sync::atomic::AtomicU64};

use nodepool::api::Sharing;
use nodepool::metering::{self, Account, OTHER, Standing, Totals};
use nodepool::node::State;
use nodepool::policy::{Catalog, Policy};
use nodepool::state::Snapshot;
use nodepool::values::Amounts;
use parking_lot::Mutex;
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
        info::Info,
    },
    registry::{Metric, Registry},
};

type Words<const N: usize> = [(&'static str, &'static str); N];
type Names = Vec<(&'static str, String)>;
type Gauges = Family<Names, Gauge<f64, AtomicU64>>;
type Histograms<Labels> = Family<Labels, Histogram, fn() -> Histogram>;

/// Every metric. [`Metrics::new`] says what each one means.
pub struct Metrics {
    registry: Mutex<Registry>,
    pub admissions: Family<Words<2>, Counter>,
    pub denials: Family<Words<1>, Counter>,
    pub admission_seconds: Histograms<Words<1>>,
    pub keeper: Gauge,
    pub plan_seconds: Histogram,
    pub actions: Family<Words<1>, Counter>,
    pub queue_wait_seconds: Histograms<Names>,
    pub tenant_wait_seconds: Histograms<Names>,
    resource_seconds: Family<Names, Counter<f64, AtomicU64>>,
    pub launches: Family<Names, Counter>,
    pub warm_hits: Family<Names, Counter>,
    pub leaks_swept: Counter,
    pub cache_age_seconds: Gauge<f64, AtomicU64>,
    pub certificate_expiry: Gauge,
    nodes: Gauges,
    queue_depth: Gauges,
    ready: Gauges,
    usage: Gauges,
    limit: Gauges,
    /// The guarantee, what is used, and what of that is borrowed.
    standings: [Gauges; 3],
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    add_as(registry, name, help, M::default())
}

fn add_as<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

fn of_tenant(pool: &str, tenant: &str, resource: &str) -> Names {
    vec![("pool", pool.to_owned()), ("tenant", tenant.to_owned()), ("resource", resource.to_owned())]
}

impl Metrics {
    /// Registers them all, at zero.
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("nodepool");
        let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        registry.register("build", "The version that this replica runs", version);
        let r = &mut registry;
        let quick: fn() -> Histogram = || Histogram::new(exponential_buckets(0.000_025, 2.0, 16));
        let reviews = Histograms::new_with_constructor(quick);
        let waits = || Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(1.0, 2.0, 14)));
        Self {
            admissions: add(r, "admissions", "Reviews answered, by stage and verdict"),
            denials: add(r, "denials", "Denied reviews, by each rule that they broke"),
            admission_seconds: add_as(r, "admission_duration_seconds", "Time to decide a review", reviews),
            keeper: add(r, "keeper", "1 on the replica that is the keeper"),
            plan_seconds: add_as(r, "plan_duration_seconds", "Time to make one plan", quick()),
            actions: add(r, "keeper_actions", "The keeper's actions, by outcome"),
            queue_wait_seconds: add_as(
                r,
                "queue_wait_seconds",
                "Time from a workload's arrival until it is let in",
                waits(),
            ),
            tenant_wait_seconds: add_as(
                r,
                "tenant_wait_seconds",
                "The same, by tenant and without warm nodes",
                waits(),
            ),
            resource_seconds: add(r, "tenant_resource_seconds", "What tenants have held, times the seconds"),
            launches: add(r, "launches", "Leased and warm nodes that became ready or failed to"),
            warm_hits: add(r, "warm_hits", "Warm nodes handed over"),
            leaks_swept: add(r, "leaks_swept", "Namespaces deleted because their sandbox was gone"),
            cache_age_seconds: add(r, "cache_age_seconds", "How long the worst watch has been broken; 0 when all work"),
            certificate_expiry: add(r, "certificate_expiry_timestamp_seconds", "When the serving certificate expires"),
            nodes: add(r, "nodes", "Workloads, by pool and state"),
            queue_depth: add(r, "queue_depth", "Requests that wait, by pool"),
            ready: add(r, "pool_ready", "1 if the pool's users can request nodes"),
            usage: add(r, "usage", "What is in use of a pool or a quota, by resource"),
            limit: add(r, "limit", "The limit of a pool or a shared quota, by resource"),
            standings: [
                add(r, "tenant_guarantee", "What a tenant is guaranteed in a pool that is shared fairly"),
                add(r, "tenant_usage", "What it uses there"),
                add(r, "tenant_borrowed", "What it uses above its guarantee"),
            ],
            registry: Mutex::new(registry),
        }
    }

    /// The metrics as text. Only the keeper reports on pools, so that sums over replicas are right.
    pub fn scrape(&self, snapshot: &Snapshot) -> String {
        let registry = self.registry.lock();
        for gauges in
            [&self.nodes, &self.queue_depth, &self.ready, &self.usage, &self.limit].into_iter().chain(&self.standings)
        {
            gauges.clear();
        }
        if self.keeper.get() == 1 {
            self.measure(snapshot);
        }
        let mut text = String::new();
        let _ = encode(&mut text, &registry);
        text
    }

    /// Counts what was added to the daily totals.
    pub fn count_usage(&self, catalog: &Catalog, added: &BTreeMap<Account, Totals>) {
        for (Account { pool, tenant, user, .. }, totals) in added {
            let is_quota = tenant != user && catalog.quotas.get(tenant).is_some_and(|quota| !quota.spec.per_user);
            for (resource, seconds) in &totals.seconds {
                let labels = of_tenant(pool, if is_quota { tenant } else { OTHER }, resource);
                self.resource_seconds.get_or_create(&labels).inc_by(*seconds);
            }
        }
    }

    fn measure(&self, snapshot: &Snapshot) {
        for policy @ Policy { pool, .. } in snapshot.catalog.pools() {
            self.measure_tenants(snapshot, policy);
            let name = ("pool", pool.name().to_owned());
            let states: Vec<_> = snapshot.workloads_of(pool).map(|entry| entry.node.state()).collect();
            for state in State::ALL {
                let count = states.iter().filter(|found| **found == state).map(|_| 1_u32).sum::<u32>();
                self.nodes.get_or_create(&vec![name.clone(), ("state", state.name().into())]).set(count.into());
            }
            self.queue_depth.get_or_create(&vec![name.clone()]).set(pool.status.queued.unwrap_or(0).into());
            self.start_at_zero(&name);
            self.ready.get_or_create(&vec![name]).set(pool.is_ready().into());
            self.measure_limit("pool", pool.name(), &pool.status.used, Some(&pool.spec.limits));
        }
        for (name, quota) in &snapshot.catalog.quotas {
            let shared = Some(&quota.spec.limits).filter(|_| !quota.spec.per_user);
            self.measure_limit("quota", name, &quota.status.used, shared);
        }
    }

    /// Tenants that are not quotas may be any number, and have users' names. They are summed up as one.
    fn measure_tenants(&self, snapshot: &Snapshot, policy: &Policy) {
        let (catalog, pool) = (&snapshot.catalog, &policy.pool);
        let resources = metering::metered_resources(catalog, policy);
        let is_here = |namespace: &&String| catalog.pool_in(namespace).is_some_and(|it| it.pool.name() == pool.name());
        let entries = snapshot.workloads.keys().filter(is_here).flat_map(|namespace| snapshot.entries_in(namespace));
        let mut standings = metering::standings(catalog, pool, entries.map(|entry| &entry.node));
        standings.push(Standing::default());
        for Standing { name, is_quota, guarantee, used, borrowed, .. } in &standings {
            let tenant = if *is_quota { name } else { OTHER };
            drop(
                self.tenant_wait_seconds.get_or_create(&vec![("pool", pool.name().into()), ("tenant", tenant.into())]),
            );
            for resource in &resources {
                let labels = of_tenant(pool.name(), tenant, resource);
                drop(self.resource_seconds.get_or_create(&labels));
                let is_shared = pool.spec.limits.contains_key(resource) || guarantee.contains_key(resource);
                if pool.spec.sharing == Sharing::Fair && is_shared {
                    for (gauges, amounts) in self.standings.iter().zip([guarantee, used, borrowed]) {
                        gauges.get_or_create(&labels).inc_by(amounts.of(resource).approximate());
                    }
                }
            }
        }
    }

    /// Prometheus sees no increase in a series that first appears at 1, and would miss a pool's first failure.
    fn start_at_zero(&self, pool: &(&'static str, String)) {
        for result in ["ready", "failed"] {
            drop(self.launches.get_or_create(&vec![pool.clone(), ("result", result.into())]));
        }
        drop(self.warm_hits.get_or_create(&vec![pool.clone()]));
        drop(self.queue_wait_seconds.get_or_create(&vec![pool.clone()]));
    }

    /// Users can make resource names up, so only the usual and the limited ones are reported.
    fn measure_limit(&self, scope: &str, name: &str, used: &Amounts, limits: Option<&Amounts>) {
        let labels = |resource: &str| {
            vec![("scope", scope.to_owned()), ("name", name.to_owned()), ("resource", resource.to_owned())]
        };
        let limits = || limits.into_iter().flat_map(|limits| limits.iter());
        for resource in ["nodes", "cpu", "memory"].into_iter().chain(limits().map(|(resource, _)| resource.as_str())) {
            self.usage.get_or_create(&labels(resource)).set(used.of(resource).approximate());
        }
        for (resource, limit) in limits() {
            self.limit.get_or_create(&labels(resource)).set(limit.approximate());
        }
    }
}
