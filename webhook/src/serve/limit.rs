//! Bounds the connections of a port. A new one always gets in: when the port is full, another makes way.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

/// Orders arrivals and requests.
static TICKS: AtomicU64 = AtomicU64::new(1);

/// A listener, and a slot for each of its connections.
pub struct ConnectionLimit {
    listener: TcpListener,
    most: usize,
    slots: Vec<Weak<Slot>>,
}

/// A connection's place, for as long as it holds this.
pub struct Slot {
    arrived: u64,
    /// Zero until its first request.
    used: AtomicU64,
    /// The connection must end at once.
    pub evicted: CancellationToken,
}

impl Slot {
    /// Records that a request has come.
    pub fn note_request(&self) {
        self.used.store(TICKS.fetch_add(1, Relaxed), Relaxed);
    }

    /// Whether no request has come yet.
    pub fn is_unused(&self) -> bool {
        self.used.load(Relaxed) == 0
    }
}

impl ConnectionLimit {
    /// Allows `most` connections at once.
    pub fn new(listener: TcpListener, most: usize) -> Self {
        Self { listener, most, slots: Vec::new() }
    }

    /// The next connection, and its slot.
    pub async fn accept(&mut self) -> (TcpStream, Arc<Slot>) {
        let (stream, _) = axum::serve::Listener::accept(&mut self.listener).await;
        (stream, self.take_slot())
    }

    fn take_slot(&mut self) -> Arc<Slot> {
        if self.slots.len() >= self.most {
            self.make_way();
        }
        let slot =
            Arc::new(Slot { arrived: TICKS.fetch_add(1, Relaxed), used: 0.into(), evicted: CancellationToken::new() });
        self.slots.push(Arc::downgrade(&slot));
        slot
    }

    /// Connections that ask nothing can take half of the slots from those that do, and no more. Among either sort, the
    /// one that has been quiet for longest goes.
    fn make_way(&mut self) {
        let mut slots: Vec<_> = self.slots.iter().filter_map(Weak::upgrade).collect();
        if slots.len() >= self.most {
            let mostly_unused = slots.iter().filter(|slot| slot.is_unused()).count() * 2 > slots.len();
            let sort = slots.iter().enumerate().filter(|(_, slot)| slot.is_unused() == mostly_unused);
            if let Some((quietest, _)) = sort.min_by_key(|(_, slot)| slot.used.load(Relaxed).max(slot.arrived)) {
                slots.swap_remove(quietest).evicted.cancel();
            }
        }
        self.slots = slots.iter().map(Arc::downgrade).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn limit(most: usize) -> ConnectionLimit {
        ConnectionLimit::new(TcpListener::bind("127.0.0.1:0").await.unwrap(), most)
    }

    fn evicted(slots: &[Arc<Slot>]) -> Vec<usize> {
        (0..slots.len()).filter(|index| slots[*index].evicted.is_cancelled()).collect()
    }

    #[tokio::test]
    async fn silent_connections_push_out_each_other() {
        let mut limit = limit(4).await;
        let busy = limit.take_slot();
        busy.note_request();
        let silent: Vec<_> = (0..6).map(|_| limit.take_slot()).collect();
        assert!(!busy.evicted.is_cancelled());
        assert_eq!(evicted(&silent), [0, 1, 2]);
    }

    #[tokio::test]
    async fn a_newcomer_takes_the_slot_that_was_used_longest_ago() {
        let mut limit = limit(4).await;
        let mut slots: Vec<_> = (0..4).map(|_| limit.take_slot()).collect();
        for index in [2, 0, 3, 1] {
            slots[index].note_request();
        }
        slots.extend([limit.take_slot(), limit.take_slot()]);
        assert_eq!(evicted(&slots), [0, 2]);
    }

    #[tokio::test]
    async fn a_connection_that_has_ended_frees_its_slot() {
        let mut limit = limit(2).await;
        let first = limit.take_slot();
        (0..10).for_each(|_| drop(limit.take_slot()));
        assert!(!first.evicted.is_cancelled());
    }
}
