//! Warm nodes: which can be handed over, and keeping each label's stock.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{
    Action, Outcome, PoolStep, Step, Why,
    plan_state::{PlanState, PlannedNode},
    queue::Queue,
};
use crate::api::NodeType;
use crate::node::{Health, SECRETS_CHANGED, State, Tenure};
use crate::policy::{Offer, Policy, usage};
use crate::raw::Meta;
use crate::state::Snapshot;
use crate::values::{Amounts, Span};

/// The running warm nodes of one plan.
#[derive(Default)]
pub struct WarmStock<'a> {
    /// By pool and label, the best last.
    idle: BTreeMap<(&'a str, &'a str), Vec<PlannedNode<'a>>>,
    /// The UIDs of those that this plan has taken.
    spoken_for: HashSet<&'a str>,
}

fn stock_key(planned: PlannedNode<'_>) -> (&str, &str) {
    (planned.policy.pool.name(), planned.node.label.as_deref().unwrap_or_default())
}

impl<'a> WarmStock<'a> {
    pub fn new(plan: &PlanState<'a>) -> Self {
        let mut warm_stock = Self::default();
        let running = plan.nodes().filter(|planned| planned.tenure == Tenure::Warm && !planned.node.gated);
        for planned in running.filter(|planned| !plan.is_ending(*planned) && is_current(plan, *planned)) {
            warm_stock.idle.entry(stock_key(planned)).or_default().push(planned);
        }
        for stock in warm_stock.idle.values_mut() {
            stock
                .sort_by_key(|planned| (planned.node.state() == State::Ready, std::cmp::Reverse(planned.node.created)));
        }
        warm_stock
    }

    pub fn take(&mut self, plan: &PlanState, asker: PlannedNode<'a>) -> Option<PlannedNode<'a>> {
        let stock = self.idle.get_mut(&stock_key(asker))?;
        // They are all current, so one tells whether any has the asker's spec.
        stock.last().filter(|warm| warm.node.fingerprint == asker.node.fingerprint && asker.is_managed())?;
        let warm = stock.remove(stock.iter().rposition(|warm| can_serve(plan, *warm, asker))?);
        self.spoken_for.insert(&warm.node.uid);
        Some(warm)
    }

    /// Ends one idle pod that differs from what a bare request has just come to, so that the stock follows a change in
    /// the cluster. A request that only claims to be bare costs no more this way than one that takes a warm pod.
    pub fn renew(&mut self, plan: &mut PlanState<'a>, asker: PlannedNode<'a>) {
        let (key, asked) = (stock_key(asker), asker.node);
        let Some(stock) = self.idle.get_mut(&key).filter(|_| asker.is_managed()) else { return };
        let differs = |warm: &PlannedNode| {
            warm.node.fingerprint == asked.fingerprint && warm.node.spec_digest != asked.spec_digest
        };
        if let Some(index) = stock.iter().position(differs).filter(|_| plan.ledger.stock.may_renew(key.0, key.1)) {
            plan.write(stock.remove(index), Step::Delete(Why::WarmDiffers));
        }
    }

    /// The least useful idle node of a label that `wanted` accepts.
    pub fn take_any(&mut self, wanted: impl Fn(PlannedNode<'a>) -> bool) -> Option<PlannedNode<'a>> {
        let stock = self.idle.values_mut().find(|stock| stock.first().is_some_and(|warm| wanted(*warm)))?;
        Some(stock.remove(0))
    }

    pub fn put_back(&mut self, warm: PlannedNode<'a>) {
        self.spoken_for.remove(warm.node.uid.as_str());
        self.idle.entry(stock_key(warm)).or_default().push(warm);
    }
}

/// One that is still starting serves too, since it is ahead of a cold start.
fn can_serve(plan: &PlanState, warm: PlannedNode, asker: PlannedNode) -> bool {
    let (offered, asked) = (warm.node, asker.node);
    asker.is_managed()
        && stock_key(warm) == stock_key(asker)
        && offered.fingerprint == asked.fingerprint
        && offered.spec_digest == asked.spec_digest
        && offered.charge == asked.charge
        && asked.hold.is_none()
        && is_current(plan, warm)
        && (offered.health == Health::Ready
            || (offered.ready_at.is_none() && matches!(offered.health, Health::Starting(_))))
}

pub fn is_current(plan: &PlanState, warm: PlannedNode) -> bool {
    warm.policy.offer(stock_key(warm).1).is_some_and(|offer| {
        let too_old =
            offer.label.max_ready_age.zip(warm.node.ready_at).is_some_and(|(age, since)| plan.now >= age.after(since));
        warm.node.fingerprint.as_ref() == Some(&offer.fingerprint)
            && !too_old
            && warm.node.secret_versions.as_deref() != Some(SECRETS_CHANGED)
    })
}

/// Why no node of a label can start, whatever the room.
pub fn obstacle(snapshot: &Snapshot, offer: &Offer) -> Option<String> {
    if !matches!(offer.label.node_type(), NodeType::Vm | NodeType::Cluster) {
        return None;
    }
    if !snapshot.has_kubevirt {
        return Some(
            "KubeVirt is not installed in this cluster; install it, and this label works with no restart".into(),
        );
    }
    offer
        .samples
        .iter()
        .find_map(|vm| snapshot.catalog.instancetype_size(vm.namespace(), &vm["spec"]["instancetype"]).err())
}

pub fn run<'a>(plan: &mut PlanState<'a>, queue: &Queue<'a>) {
    let mut stocks: HashMap<_, Vec<_>> = HashMap::new();
    for planned in plan.nodes().filter(|planned| planned.tenure == Tenure::Warm) {
        stocks.entry(stock_key(planned)).or_default().push(planned);
    }
    let mut leaving: HashMap<_, usize> = HashMap::new();
    for planned in plan.nodes().filter(|planned| is_changing_hands(plan, *planned)) {
        *leaving.entry(stock_key(planned)).or_default() += 1;
    }
    let policies: Vec<_> =
        plan.pools.iter().map(|(policy, _)| *policy).filter(|policy| !policy.pool.is_deleting()).collect();
    for policy in policies {
        let mut launching = queue.launching.get(policy.pool.name()).copied().unwrap_or(0);
        for offer in policy.offers() {
            let key = (policy.pool.name(), offer.label.name.as_str());
            let (stock, leaving) = (stocks.remove(&key).unwrap_or_default(), leaving.remove(&key).unwrap_or(0));
            if offer.label.most_ready() > 0 || !stock.is_empty() {
                keep(plan, queue, policy, offer, &stock, leaving, &mut launching);
            }
        }
    }
}

/// Such a node is replaced only once its holder can enter it, so that the writes which let them in go first.
fn is_changing_hands(plan: &PlanState, planned: PlannedNode) -> bool {
    let node = planned.node;
    let is_recent = node.started.is_some_and(|started| plan.now < Span(1).after(started));
    is_recent
        && planned.tenure == Tenure::Leased
        && node.access.as_ref().is_some_and(|access| *access != node.wanted_access())
}

fn keep<'a>(
    plan: &mut PlanState<'a>,
    queue: &Queue,
    policy: &'a Policy,
    offer: &Offer,
    stock: &[PlannedNode<'a>],
    leaving: usize,
    launching: &mut u32,
) {
    let (pool, label) = (&policy.pool, &offer.label);
    let target = plan.ledger.demand.target(pool.name(), offer, plan.now) as usize;
    let mut live: Vec<_> = stock
        .iter()
        .copied()
        .filter(|planned| !plan.is_ending(*planned) && !queue.stock.spoken_for.contains(planned.node.uid.as_str()))
        .collect();
    live.sort_by_key(|planned| (planned.node.gated, planned.node.state() != State::Ready, planned.node.created));
    for surplus in live.drain(target.min(live.len())..) {
        plan.write(surplus, Step::Delete(Why::WarmSurplus));
    }

    if queue.contended.contains(pool.name()) {
        return;
    }
    let limits = usage::limits(&plan.snapshot.catalog, pool, None);
    let mut make_room = |plan: &mut PlanState, charge: &Amounts| {
        let fits = plan.usage.shortfalls(&limits, charge).is_empty()
            && pool.spec.max_launching.is_none_or(|cap| *launching < cap);
        if fits {
            plan.usage.add(&limits, charge);
            *launching += 1;
        }
        fits
    };
    for planned in live.into_iter().filter(|planned| planned.node.gated && planned.node.other_gate.is_none()) {
        if make_room(plan, &planned.node.charge) {
            plan.write(planned, Step::Open);
        }
    }

    let ledger = plan.ledger;
    let setback = ledger.stock.setback(pool.name(), &label.name);
    let unseen = ledger.stock.unseen(pool.name(), &label.name);
    // Those on their way out count too, so a label that cannot start never has more than its target. After a failure,
    // one node tries alone.
    let working = stock.iter().filter(|planned| planned.node.ready_at.is_some()).count();
    let target = if setback.is_some() { target.min(working + 1) } else { target };
    let wanted = target.saturating_sub(stock.len() + unseen + leaving);
    if wanted == 0 {
        return;
    }
    let may_try = setback.is_none_or(|setback| plan.now >= setback.not_before)
        && ledger.retries.pool_outcome(pool, &PoolStep::SetUp) == Some(&Outcome::Done);
    if !may_try || obstacle(plan.snapshot, offer).is_some() {
        return;
    }
    let Ok(charge) = offer.charge(&plan.snapshot.catalog) else { return };
    for nth in 0..unseen + wanted {
        if make_room(plan, &charge) && nth >= unseen {
            let id = ledger.fresh_id(&label.name, plan.actions.len());
            plan.act(Action::Stock { pool: pool.name().to_owned(), label: label.name.clone(), id });
        }
    }
}
