//! Bounds the connections of a port. A new one always gets in: when the port is full, another makes way.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

/// Orders arrivals and requests.
static TICKS: AtomicU64 = AtomicU64::new(1);

pub struct Crowd {
    listener: TcpListener,
    most: usize,
    seats: Vec<Weak<Seat>>,
}

/// A connection's place, for as long as it holds this.
pub struct Seat {
    arrived: u64,
    /// Zero until its first request.
    used: AtomicU64,
    /// The connection must end at once.
    pub evicted: CancellationToken,
}

impl Seat {
    pub fn note_request(&self) {
        self.used.store(TICKS.fetch_add(1, Relaxed), Relaxed);
    }

    pub fn is_unused(&self) -> bool {
        self.used.load(Relaxed) == 0
    }
}

impl Crowd {
    pub fn new(listener: TcpListener, most: usize) -> Self {
        Self { listener, most, seats: Vec::new() }
    }

    pub async fn accept(&mut self) -> (TcpStream, Arc<Seat>) {
        let (stream, _) = axum::serve::Listener::accept(&mut self.listener).await;
        (stream, self.seat())
    }

    fn seat(&mut self) -> Arc<Seat> {
        if self.seats.len() >= self.most {
            self.make_way();
        }
        let seat =
            Arc::new(Seat { arrived: TICKS.fetch_add(1, Relaxed), used: 0.into(), evicted: CancellationToken::new() });
        self.seats.push(Arc::downgrade(&seat));
        seat
    }

    /// Connections that ask nothing can take half of the seats from those that do, and no more. Among either sort, the
    /// one that has been quiet for longest goes.
    fn make_way(&mut self) {
        let mut seats: Vec<_> = self.seats.iter().filter_map(Weak::upgrade).collect();
        if seats.len() >= self.most {
            let mostly_unused = seats.iter().filter(|seat| seat.is_unused()).count() * 2 > seats.len();
            let sort = seats.iter().enumerate().filter(|(_, seat)| seat.is_unused() == mostly_unused);
            if let Some((quietest, _)) = sort.min_by_key(|(_, seat)| seat.used.load(Relaxed).max(seat.arrived)) {
                seats.swap_remove(quietest).evicted.cancel();
            }
        }
        self.seats = seats.iter().map(Arc::downgrade).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn crowd(most: usize) -> Crowd {
        Crowd::new(TcpListener::bind("127.0.0.1:0").await.unwrap(), most)
    }

    fn evicted(seats: &[Arc<Seat>]) -> Vec<usize> {
        (0..seats.len()).filter(|index| seats[*index].evicted.is_cancelled()).collect()
    }

    #[tokio::test]
    async fn silent_connections_push_out_each_other() {
        let mut crowd = crowd(4).await;
        let busy = crowd.seat();
        busy.note_request();
        let silent: Vec<_> = (0..6).map(|_| crowd.seat()).collect();
        assert!(!busy.evicted.is_cancelled());
        assert_eq!(evicted(&silent), [0, 1, 2]);
    }

    #[tokio::test]
    async fn a_newcomer_takes_the_seat_that_was_used_longest_ago() {
        let mut crowd = crowd(4).await;
        let mut seats: Vec<_> = (0..4).map(|_| crowd.seat()).collect();
        for index in [2, 0, 3, 1] {
            seats[index].note_request();
        }
        seats.extend([crowd.seat(), crowd.seat()]);
        assert_eq!(evicted(&seats), [0, 2]);
    }

    #[tokio::test]
    async fn a_connection_that_has_ended_frees_its_seat() {
        let mut crowd = crowd(2).await;
        let first = crowd.seat();
        (0..10).for_each(|_| drop(crowd.seat()));
        assert!(!first.evicted.is_cancelled());
    }
}
