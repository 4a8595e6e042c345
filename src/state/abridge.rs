//! Keeps a node's record small, whatever was written on its object.
//!
//! No decision needs the whole of a long text. What is left still differs where the texts differ, and whoever must pass
//! one on reads the object again; see [`Entry::abridged`](super::Entry::abridged).

use std::collections::HashSet;

use crate::api::{Subject, SubjectKind, TENANT_GROUP};
use crate::node::{Health, Node};
use crate::policy::Catalog;
use crate::raw::to_text;
use crate::values::{Amounts, NODES, names};

/// The most that a workload's groups take as JSON. It holds the 200 that Entra ID puts into a token.
pub const STAMPED_GROUPS: usize = 8192;
/// The most resources that a workload may be charged for.
pub const MAX_RESOURCES: usize = 32;
/// The most that their names may take together.
pub const MAX_RESOURCE_NAMES: usize = 1024;

/// An ID, a name or a digest.
const NAME: usize = 320;
/// A sentence for people.
const MESSAGE: usize = 1200;
/// A list or a map, in memory.
const COLLECTION: usize = 1024;
/// What is left of an ID where there is no room for more.
const STUB: usize = 48;
/// What a text costs beside its bytes.
const TEXT: usize = 40;

/// Abridges all but the groups. Returns whether anything was lost.
pub(super) fn node(node: &mut Node, catalog: &Catalog) -> bool {
    let mut lost = charge(&mut node.charge, catalog);
    // A long charge must stay whole, so it takes the room of the texts, and no record has both.
    let (room, asked) = if size(node.charge.keys()) > COLLECTION / 2 {
        // Built in one go, a map has no gaps.
        node.charge.0 = std::mem::take(&mut node.charge.0).into_iter().collect();
        (0, STUB)
    } else {
        (COLLECTION, NAME)
    };
    lost |= guests(node, room);
    if size(node.tags.iter().flat_map(|(key, value)| [key, value])) > room {
        node.tags.clear();
        lost = true;
    }
    if let Some(sandbox) = &mut node.sandbox {
        lost |= charge(&mut sandbox.worker_charge, catalog) | clip(&mut sandbox.status.message, 4 * MESSAGE);
        if is_large(&sandbox.other_finalizers) {
            sandbox.other_finalizers.truncate(3);
            sandbox.other_finalizers.shrink_to_fit();
            lost = true;
        }
    }
    let asks = [
        node.ticket.as_mut().map(|ticket| &mut ticket.id),
        node.hold.as_mut().map(|hold| &mut hold.reason),
        node.heartbeat.as_mut(),
    ];
    // A workload that is older than its pool may have anything in place of a stamp.
    let names = [
        node.pool_uid.as_mut(),
        node.fingerprint.as_mut(),
        node.replaces.as_mut(),
        node.replaced_by.as_mut(),
        node.access.as_mut(),
        node.address.as_mut(),
        node.host.as_mut(),
        node.run_strategy.as_mut(),
        node.manual_stop.as_mut(),
        node.secret_versions.as_mut(),
        node.reclaimed.as_mut().map(|reclaimed| &mut reclaimed.tenant),
    ];
    let messages = [
        node.user.as_mut().map(|user| &mut user.username),
        match &mut node.health {
            Health::Ready => None,
            Health::Starting(cause)
            | Health::Finished(cause)
            | Health::Troubled { cause, .. }
            | Health::Stuck { cause, .. } => Some(cause),
        },
    ];
    // The keeper compares these with what it would write, so its own must stay whole.
    let reports = [
        node.waiting.as_mut().map(|waiting| &mut waiting.reason),
        node.failure.as_mut().map(|failure| &mut failure.message),
        node.stuck.as_mut().map(|stuck| &mut stuck.cause),
    ];
    lost | clip_all(asks, asked) | clip_all(names, NAME) | clip_all(messages, MESSAGE) | clip_all(reports, 4 * MESSAGE)
}

fn clip_all<'a>(texts: impl IntoIterator<Item = Option<&'a mut String>>, most: usize) -> bool {
    texts.into_iter().flatten().fold(false, |lost, text| lost | clip(text, most))
}

/// Puts a digest in place of the end of a text that is longer than `most`.
pub fn clip(text: &mut String, most: usize) -> bool {
    let is_long = text.len() > most;
    if is_long {
        let end = format!("...{}", names::digest(text));
        let kept = (0..=most.saturating_sub(end.len())).rfind(|at| text.is_char_boundary(*at)).unwrap_or(0);
        *text = [&text[..kept], &end].concat();
    }
    is_long
}

/// Whether these texts take more than a record may spend on one list.
pub(super) fn is_large<'a>(texts: impl IntoIterator<Item = &'a String>) -> bool {
    size(texts) > COLLECTION
}

fn size<'a>(texts: impl IntoIterator<Item = &'a String>) -> usize {
    texts.into_iter().map(|text| TEXT + text.len()).sum()
}

/// Many guests become one that nobody can be. The access stamp follows, so the node is provisioned just if it was.
fn guests(node: &mut Node, room: usize) -> bool {
    let guests = node.hold.iter().flat_map(|hold| &hold.guests);
    if size(guests.flat_map(|guest| [&guest.name, &guest.namespace, &guest.api_group])) <= room {
        return false;
    }
    let was_provisioned = node.is_provisioned();
    let all = Subject { kind: SubjectKind::ServiceAccount, name: node.wanted_access(), ..Subject::default() };
    if let Some(hold) = &mut node.hold {
        hold.guests = vec![all];
    }
    if was_provisioned {
        node.access = Some(node.wanted_access());
    }
    true
}

/// Whether a charge names more than admission lets in.
pub fn has_too_many_resources(charge: &Amounts) -> bool {
    let names = || charge.keys().filter(|resource| *resource != NODES);
    names().count() > MAX_RESOURCES || names().map(String::len).sum::<usize>() > MAX_RESOURCE_NAMES
}

/// Of more resources than admission lets one workload have, keeps those that some limit names.
pub fn charge(charge: &mut Amounts, catalog: &Catalog) -> bool {
    let is_long = has_too_many_resources(charge);
    if is_long {
        let quotas = catalog.quotas.values().map(|quota| &quota.spec.limits);
        let limits = catalog.pools().map(|policy| &policy.pool.spec.limits).chain(quotas);
        let named: HashSet<_> = limits.flat_map(|limits| limits.keys()).map(String::as_str).collect();
        charge.0.retain(|resource, _| named.contains(&**resource) || [NODES, "cpu", "memory"].contains(&&**resource));
    }
    is_long
}

/// Those of the groups that a quota names, and a tenant's.
pub(super) fn counted_groups(groups: &[String], catalog: &Catalog) -> Vec<String> {
    let mut named = groups_among(catalog.quotas.values().flat_map(|quota| &quota.spec.users));
    groups.iter().filter(|group| named.remove(group.as_str()) || group.starts_with(TENANT_GROUP)).cloned().collect()
}

/// The groups as a workload carries them. Of too many, it has those that a quota or a pool names, and as many others as
/// fit into [`STAMPED_GROUPS`].
pub fn stamped_groups(groups: &[String], catalog: &Catalog) -> String {
    let all = to_text(&groups);
    if all.len() <= STAMPED_GROUPS {
        return all;
    }
    let specs = catalog.pools().map(|policy| &policy.pool.spec);
    let of_pools = specs.flat_map(|spec| {
        let delegates = spec.delegates.iter().flat_map(|delegate| &delegate.users);
        spec.labels.iter().flat_map(|label| &label.users).chain(&spec.users).chain(&spec.admins).chain(delegates)
    });
    let mut named = groups_among(catalog.quotas.values().flat_map(|quota| &quota.spec.users).chain(of_pools));
    let (mut kept, others): (Vec<_>, Vec<_>) = groups.iter().partition(|group| named.remove(group.as_str()));
    let mut size = to_text(&kept).len();
    kept.extend(others.into_iter().take_while(|group| {
        size += to_text(group).len() + 1;
        size <= STAMPED_GROUPS
    }));
    to_text(&kept)
}

fn groups_among<'a>(subjects: impl Iterator<Item = &'a Subject>) -> HashSet<&'a str> {
    subjects.filter(|subject| subject.kind == SubjectKind::Group).map(|subject| subject.name.as_str()).collect()
}
