//! A bad link to the API server, on loopback. It leads to a `kubectl proxy`, so it can read what passes.

use std::{
    io::{ErrorKind, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use super::{Actor, Call, Running};

const POLL: Duration = Duration::from_millis(20);
const SERVER_ERROR: &[u8] = b"HTTP/1.1 500 Internal Server Error\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";

/// What the relay does to connections.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Link {
    #[default]
    Good,
    /// It ends every connection, old or new.
    Down,
    /// This many bytes a second, for each connection and direction.
    Slow(u32),
    /// As a load balancer, it ends a connection that has been idle for this many seconds.
    IdleLimit(u64),
    /// It answers every exec with 500.
    RefusingExec,
    /// It goes down just as the answer to a pod's create comes back.
    LosingCreate,
}

#[derive(Default)]
struct State {
    link: Link,
    /// Connections that are older than this pass nothing more, and never end.
    silenced: Option<Instant>,
    request_lines: Vec<String>,
    bytes: usize,
    is_over: bool,
}

pub struct Relay {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
    _proxy: Running,
}

impl Relay {
    pub fn new(link: Link) -> Self {
        let mut proxy = Actor::admin().kubectl("proxy --address=127.0.0.1 --port=0 --reject-paths=^$").start();
        proxy.await_output("Starting to serve on ");
        let upstream = proxy.stdout().split_whitespace().last().unwrap().to_owned();
        let (listener, state) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(State { link, ..State::default() })));
        let (address, shared) = (listener.local_addr().unwrap(), Arc::clone(&state));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(&upstream) else { continue };
                let (born, used) = (Instant::now(), Arc::new(Mutex::new(Instant::now())));
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let (state, used) = (Arc::clone(&shared), Arc::clone(&used));
                    thread::spawn(move || {
                        carry(&from, &to, &state, born, &used);
                        let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
                    });
                }
            }
        });
        Self { address, state, _proxy: proxy }
    }

    /// `kubectl nodepool LINE`, through the relay.
    pub fn nodepool(&self, actor: &Actor, line: impl AsRef<str>) -> Call {
        actor.nodepool(format!("--server http://{} {}", self.address, line.as_ref()))
    }

    pub fn set(&self, link: Link) {
        self.state.lock().unwrap().link = link;
    }

    /// The link is like this for a while, and then good.
    pub fn spell(&self, link: Link, seconds: f32) {
        self.set(link);
        thread::sleep(Duration::from_secs_f32(seconds));
        self.set(Link::Good);
    }

    /// The connections that there are now go silent for good.
    pub fn silence(&self) {
        self.state.lock().unwrap().silenced = Some(Instant::now());
    }

    /// The method and URL of each call so far, one a line.
    pub fn urls(&self) -> String {
        self.state.lock().unwrap().request_lines.join("\n")
    }

    /// How many bytes have passed, either way.
    pub fn bytes(&self) -> usize {
        self.state.lock().unwrap().bytes
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.state.lock().unwrap_or_else(std::sync::PoisonError::into_inner).is_over = true;
    }
}

fn carry(mut from: &TcpStream, mut to: &TcpStream, state: &Mutex<State>, born: Instant, used: &Mutex<Instant>) {
    let mut buffer = vec![0; 128 << 10];
    let _ = (from.set_read_timeout(Some(POLL)), to.set_nodelay(true));
    loop {
        let read = from.read(&mut buffer);
        let mut now = state.lock().unwrap();
        let link = now.link;
        let is_idle = matches!(link, Link::IdleLimit(limit) if used.lock().unwrap().elapsed().as_secs() >= limit);
        if now.is_over || link == Link::Down || is_idle {
            return;
        }
        if now.silenced.is_some_and(|at| born < at) {
            drop(now);
            thread::sleep(POLL);
            continue;
        }
        let data = match read {
            Ok(count @ 1..) => &buffer[..count],
            Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
            _ => return,
        };
        now.bytes += data.len();
        let line = String::from_utf8_lossy(data.split(|byte| *byte == b'\r').next().unwrap());
        if line.ends_with(" HTTP/1.1") {
            now.request_lines.push(line.to_string());
            if link == Link::RefusingExec && line.contains("/exec?") {
                return drop(from.write_all(SERVER_ERROR));
            }
        }
        let is_create = |request: &String| request.starts_with("POST ") && request.contains("/pods");
        if link == Link::LosingCreate && line.starts_with("HTTP/1.1 201") && now.request_lines.iter().any(is_create) {
            now.link = Link::Down;
            return;
        }
        drop(now);
        *used.lock().unwrap() = Instant::now();
        if to.write_all(data).is_err() {
            return;
        }
        if let Link::Slow(rate) = link {
            thread::sleep(Duration::from_secs(data.len() as u64) / rate);
        }
    }
}
