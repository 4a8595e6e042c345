//! The top-level `labels`, which say how many nodes to keep ready over all providers.

use std::collections::BTreeMap;

use crate::api::Pool;
use crate::import::entry::{Entry, by_name};
use crate::values::{NODES, Quantity, Span, names::suggestion};

struct Declaration<'a> {
    entry: Entry<'a>,
    min_ready: u32,
    max_ready_age: Option<Span>,
}

pub struct Declared<'a>(BTreeMap<&'a str, Declaration<'a>>);

impl<'a> Declared<'a> {
    pub fn read(items: Vec<Entry<'a>>) -> Self {
        let read = |(name, entry): (&'a str, Entry<'a>)| {
            entry.check_keys(&[&["name", "min-ready", "max-ready-age"]], &[]);
            let count = |key: &str| entry.get(key).and_then(|entry| entry.count()).unwrap_or(0);
            let (min_ready, age) = (count("min-ready"), count("max-ready-age"));
            (name, Declaration { entry, min_ready, max_ready_age: (age > 0).then_some(Span(age)) })
        };
        Self(by_name(items, "top-level label", "name").into_iter().map(read).collect())
    }

    /// The age for the label that a pool offers at `offer`, which is told if it was never declared.
    pub fn max_ready_age(&self, name: &str, offer: &Entry) -> Option<Span> {
        let declaration = self.0.get(name);
        if declaration.is_none() {
            // Every candidate is scored, so a huge file of such mistakes would take quadratic time.
            let near = suggestion(name, self.0.keys().copied().take(1000));
            offer.mistake(format!(
                "label {name:?} is not declared in the top-level labels, which stops Nodepool from starting{near}"
            ));
        }
        declaration?.max_ready_age
    }

    /// Deals each label's `min-ready` out to the pools that a request for it tries first.
    pub fn share_out(&self, pools: &mut [&mut Pool]) {
        let mut offers = BTreeMap::<_, Vec<_>>::new();
        for pool in pools.iter_mut().filter(|pool| pool.spec.limits.get(NODES) != Some(&Quantity::ZERO)) {
            let (name, priority) = (pool.name().to_owned(), pool.priority());
            for label in &mut pool.spec.labels {
                offers.entry(label.name.clone()).or_default().push((priority, name.clone(), &mut label.min_ready));
            }
        }
        for (name, declaration) in self.0.iter().filter(|(_, declaration)| declaration.min_ready > 0) {
            let entry = declaration.entry.get("min-ready").unwrap_or_else(|| declaration.entry.clone());
            let Some(mut offers) = offers.remove(*name) else {
                entry.dropped(&format!("no imported pool serves the label {name:?}"));
                continue;
            };
            let is_split = offers.len() > 1;
            let first = offers.iter().map(|(priority, ..)| *priority).min();
            offers.retain(|(priority, ..)| Some(*priority) == first);
            let (mut left, mut takers) = (declaration.min_ready, u32::try_from(offers.len()).unwrap_or(u32::MAX));
            let mut shares = Vec::new();
            for (_, pool, share) in offers {
                *share = left.div_ceil(takers);
                (left, takers) = (left - *share, takers - 1);
                shares.push(format!("{share} in {pool}"));
            }
            if is_split {
                entry.note(format!("min-ready of {name:?} is now kept by each pool: {}", shares.join(", ")));
            }
        }
    }
}
