//! Why a job ended, when that was not its command's own doing.

use serde_json::json;

use super::{column, lean_pool, live_nodes};
use crate::harness::{Actor, IMAGE, Lab, Running, eventually, pod_label};

/// Starts a job that runs until it is stopped, and returns it with its node.
fn started(actor: &Actor, arguments: &str) -> (Running, String) {
    let mut job =
        actor.nodepool(format!("run {arguments} -- sh -c 'echo $NODEPOOL_NODE_ID started; sleep 600'")).start();
    job.await_output(" started");
    let id = job.stdout().split(' ').next().unwrap().to_owned();
    (job, id)
}

#[needs(containers)]
#[test]
fn a_job_whose_node_is_taken_names_the_cause_and_exits_122() {
    let lab = Lab::shared();
    let cramped =
        json!({"name": "cramped", "resources": {"limits": {"ephemeral-storage": "1Mi"}}, "pod": {"image": IMAGE}});
    let pool = lean_pool(&lab, &json!([pod_label("small"), cramped]));
    let ci = pool.user("ci");
    let filling = ci.nodepool("run cramped -- sh -c 'head -c 5000000 /dev/zero >/tmp/big; sleep 600'").start();
    let [(evicted, victim), (forced, unwanted), (expiring, _), (orphaned, _)] =
        ["small", "small --hold-on-failure", "small --ttl 12s", "small"].map(|arguments| started(&ci, arguments));

    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": victim}});
    let path = format!("/api/v1/namespaces/{}/pods/{victim}/eviction", pool.namespace);
    lab.admin().kubectl(format!("create --raw {path} -f -")).stdin(eviction.to_string()).ok();
    pool.pool_admin().nodepool(format!("release --force {unwanted}")).ok();
    let ends = |job: Running, cause: &str| {
        let outcome = job.finish().fails(cause);
        assert_eq!(outcome.code, Some(122), "{outcome:?}");
        outcome.stderr
    };
    ends(evicted, &format!("{victim} was evicted (EvictionByEvictionAPI"));
    assert!(!ends(forced, "by an admin with `release --force`").contains("cannot hold"));
    assert!(ends(expiring, "since its lease ended").contains("lengthen it with `kubectl nodepool extend"));
    ends(filling, "ephemeral local storage usage exceeds");
    lab.admin().kubectl(format!("delete pools.nodepool.dev {} --wait=false", pool.name)).ok();
    ends(orphaned, "its pool is being deleted");
}

#[needs(containers)]
#[test]
fn a_job_that_runs_out_of_memory_keeps_its_code_and_is_told_the_limit() {
    let lab = Lab::shared();
    let pool = lean_pool(&lab, &json!([pod_label("small")]));
    let ci = pool.user("ci");
    let outcome = ci
        .nodepool("run small --memory 48Mi -- dd if=/dev/zero of=/dev/null bs=200M count=1")
        .fails("ran out of memory");
    assert!(outcome.code == Some(137) && outcome.stderr.contains("its limit is 48Mi"), "{outcome:?}");
    let own = ci.nodepool("run small -- sh -c 'kill -9 $$'").outcome();
    assert_eq!((own.code, own.stderr.as_str()), (Some(137), ""));
}

#[needs(containers)]
#[test]
fn a_neighbour_that_dies_is_told_of_with_its_last_lines() {
    let lab = Lab::shared();
    let script = "nc -l -p 5432; echo the disk is on fire; exit 9";
    let pool = lean_pool(
        &lab,
        &json!([pod_label("small"), {"name": "db", "pod": {"image": IMAGE, "command": ["sh", "-c", script]}}]),
    );
    let provoke = "until nc $NODEPOOL_DB_HOST 5432 </dev/null; do sleep 0.2; done; sleep 600";
    let mut job = pool.user("ci").nodepool("run small --with db=db -- sh -c").arg(provoke).start();
    job.await_output("Its last log lines:\n  the disk is on fire");
    assert!(job.stderr().contains("--with db: ") && job.stderr().contains("exited with code 9"), "{}", job.stderr());
    job.signal("TERM");
    assert_eq!(job.finish().code, Some(143));
}

#[needs(containers)]
#[test]
fn a_second_run_of_one_request_is_refused_unless_the_first_was_killed() {
    let lab = Lab::shared();
    let pool = lean_pool(&lab, &json!([pod_label("small")]));
    let ci = pool.user("ci");
    let [(mut alive, kept), (killed, left)] =
        ["alive", "killed"].map(|id| started(&ci, &format!("small --request-id {id}")));
    killed.signal("KILL");
    let again = |id: &str| ci.nodepool(format!("run small --request-id {id} -- hostname")).start();
    let (rival, retry) = (again("alive"), again("killed"));
    let mut twins =
        [(); 2].map(|()| ci.nodepool("run small --request-id twins -- sh -c 'echo started; sleep 600'").start());

    assert_eq!(rival.finish().fails(&format!("another `run` with this --request-id is using {kept}")).code, Some(125));
    assert_eq!(retry.finish().ok(), left);
    eventually("one twin gives way", || twins.iter_mut().any(Running::has_ended));
    let [first, second] = twins;
    let (mut winner, loser) = if first.stdout().is_empty() { (second, first) } else { (first, second) };
    assert_eq!(loser.finish().fails("another `run` with this --request-id").stdout, "");
    assert!(!alive.has_ended() && !winner.has_ended());
    let mut requests = column(&live_nodes(&pool), "request");
    requests.sort();
    assert_eq!(requests, ["alive", "twins"]);
}
