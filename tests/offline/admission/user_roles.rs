//! Which of the workloads that were admitted are open to whom, and what that costs.

use nodepool::{
    keys,
    kinds::Kind,
    provision::user_roles::{MAX_PODS, ROLE_SIZE, Roles, Scope},
};
use serde_json::{Value, json};

use super::{
    desk::{Desk, REPLICASETS, controlled, labelled, opened, pod},
    pods::with,
};
use crate::simulation::grants::Server;

/// A replica that is also the keeper.
struct Site {
    desk: Desk,
    server: Server,
    roles: Roles,
}

fn spec() -> Value {
    let user = |name| json!({"kind": "User", "name": name});
    json!({"users": [user("alice"), user("bob"), user("root")], "admins": [user("root")]})
}

impl Site {
    fn new() -> Self {
        let mut desk = Desk::new(spec());
        desk.index.set_kubevirt(true);
        Self { desk, server: Server::default(), roles: Roles::default() }
    }

    fn submit(&mut self, sender: &str, pod: Value) {
        let stored = self.desk.create(sender, pod).allowed();
        self.desk.store(&opened(stored));
    }

    /// Returns how many writes it took.
    fn align(&mut self, scope: Scope) -> usize {
        let (snapshot, mut count) = (self.desk.index.snapshot(), 0);
        let pool = &snapshot.catalog.pool("ci").unwrap().pool;
        for _ in 0..2 {
            for write in self.roles.writes(snapshot, pool, scope, None) {
                assert!(self.server.write(pool, write, &mut self.roles));
                count += 1;
            }
        }
        count
    }

    /// Those of the pods whose log the user can read.
    fn logs(&self, user: &str) -> Vec<&str> {
        let pods = self.desk.index.snapshot().entries().map(|entry| entry.node.id.as_str());
        pods.filter(|pod| self.server.allows(user, "pods/log", pod)).collect()
    }
}

#[test]
fn a_user_enters_the_nodes_that_they_hold_and_the_pods_that_they_made() {
    let mut site = Site::new();
    for (sender, pod) in [
        ("alice", pod("a1")),
        ("alice", controlled(labelled(pod("a2"), "small"))),
        ("alice", labelled(pod("leased"), "small")),
        ("alice", pod("importer-disk")),
        ("bob", pod("b1")),
        ("root", pod("admins")),
        ("stranger", pod("strangers")),
        (REPLICASETS, controlled(pod("web"))),
    ] {
        site.submit(sender, pod);
    }
    site.align(Scope::Arrivals);
    assert_eq!((site.logs("alice"), site.logs("bob")), (vec!["a1", "a2", "leased"], vec!["b1"]));
    assert_eq!(site.server.roles.len(), 2);
    let passes_the_webhook = |pod| site.server.allows("alice", "nodes", pod);
    assert_eq!(["Pod/leased", "Pod/a1"].map(passes_the_webhook), [true, false]);

    site.desk.index.remove(Kind::Pod, "ci", "b1");
    site.submit("alice", pod("b1"));
    site.align(Scope::Arrivals);
    assert_eq!((site.logs("alice").len(), site.logs("bob")), (4, vec![]), "a Role with no names would open every pod");

    // A later pod would pass no gate, so only the holder keeps what she has.
    site.desk.set_policy(with(spec(), "/enforcement", "Warn"));
    site.submit("alice", with(labelled(pod("later"), "small"), "/metadata/labels/nodepool.dev~1request", "r"));
    site.align(Scope::Departures);
    assert_eq!(site.logs("alice"), ["leased"]);
}

#[test]
fn nodes_that_arrive_together_share_a_write_and_those_that_go_cost_nobody_a_wait() {
    let mut site = Site::new();
    let names: Vec<_> = (0..=ROLE_SIZE).map(|number| format!("n{number}")).collect();
    site.submit("alice", labelled(pod(&names[0]), "small"));
    assert_eq!(site.align(Scope::Arrivals), 3, "an empty Role, its binding, and the name");
    for name in &names[1..ROLE_SIZE] {
        site.submit("alice", labelled(pod(name), "small"));
    }
    assert_eq!(site.align(Scope::Arrivals), 1);
    site.submit("alice", labelled(pod(&names[ROLE_SIZE]), "small"));
    assert_eq!((site.align(Scope::Arrivals), site.server.roles.len(), site.align(Scope::Spares)), (3, 2, 0));

    site.desk.index.retain(|_| false);
    assert_eq!(site.align(Scope::Arrivals), 0);
    site.align(Scope::Departures);
    assert!(site.server.roles.len() == 1 && !site.server.allows("alice", "pods/log", "n0"));
    site.submit("alice", labelled(pod("next"), "small"));
    assert_eq!(site.align(Scope::Arrivals), 1, "her spare Role serves");
}

#[test]
fn a_workload_in_the_queue_is_in_no_role() {
    let mut site = Site::new();
    let gated = site.desk.create("alice", pod("waits")).allowed();
    site.desk.store(&with(gated, &format!("/metadata/annotations/{}", keys::WAITING.replace('/', "~1")), "{}"));
    assert_eq!(site.align(Scope::Spares), 0);
}

#[test]
fn of_too_many_pods_those_that_run_stay_open() {
    let mut site = Site::new();
    let finished = with(opened(site.desk.create("alice", pod("done")).allowed()), "/status/phase", "Succeeded");
    for number in 0..MAX_PODS {
        site.desk.store(&with(finished.clone(), "/metadata/name", format!("done-{number}")));
    }
    site.submit("alice", pod("running"));
    site.align(Scope::Departures);
    let open = site.logs("alice");
    assert!(open.len() == MAX_PODS && open.contains(&"running"));
}
