//! Tenants, delegates and reclaim, as their users meet them.

use nodepool::{keys, node::State};
use serde_json::{Value, json};

use super::{await_reason, await_state, await_status, node, plain_pod};
use crate::harness::{Applied, IMAGE, Lab, TestPool, eventually, pod_label};

fn quota(pool: &TestPool, team: &str, nodes: u32) -> Value {
    let name = format!("{team}-{}", pool.name);
    let spec = json!({"pools": [pool.name], "users": [{"kind": "Group", "name": name}], "guarantee": {"nodes": nodes}});
    json!({"apiVersion": keys::API_VERSION, "kind": "PoolQuota", "metadata": {"name": name}, "spec": spec})
}

/// Guarantees one node to the group `TEAM-POOL`, and returns that name.
fn team(lab: &Lab, pool: &TestPool, team: &str) -> (String, Applied) {
    let (name, applied) = (format!("{team}-{}", pool.name), lab.apply(&quota(pool, team, 1)));
    eventually("the keeper knows it", || lab.admin().get(format!("poolquota {name}")).unwrap()["status"]["nodes"] == 0);
    (name, applied)
}

#[test]
fn a_guarantee_goes_first_then_the_least_borrowed_and_only_a_delegate_names_a_tenant() {
    let lab = Lab::shared();
    let spec =
        json!({"sharing": "Fair", "limits": {"nodes": 2}, "tenantLabel": "team", "labels": [pod_label("small")]});
    let pool = lab.pool(spec);
    let (vision, _quota) = team(&lab, &pool, "vision");
    let (flood, modest, runner) = (pool.user("flood"), pool.user("modest"), pool.user("runner"));
    pool.edit(&json!({"delegates": [{"users": [{"kind": "User", "name": runner.name}], "tenants": ["vision-*"]}]}));
    lab.admin().apply(&quota(&pool, "speech", 2)).fails("has 2 nodes, but its guarantees come to 3");

    let running = flood.request("small --count 2");
    let [urgent, later] =
        [(&flood, 100), (&modest, 0)].map(|(who, it)| who.request(format!("small --no-wait --priority {it}")));
    modest.nodepool(format!("request small --tenant {vision}")).fails("may not act for the tenant");
    let mut labelled = plain_pod("step");
    labelled["metadata"]["labels"] = json!({"team": vision});
    modest.create(&labelled).fails("may not act for the tenant");
    let guaranteed = runner.request(format!("small --no-wait --tenant {vision}"));
    await_status(&pool, "three wait", |status| status.queued == Some(3));

    let mut running: Vec<_> = running.lines().map(|id| (&flood, id.to_owned())).collect();
    for (holder, next) in [(&runner, &guaranteed), (&flood, &urgent), (&modest, &later)] {
        assert!(node(&pool, next).unwrap().gated);
        let (giver, id) = running.remove(0);
        giver.kubectl(format!("delete pod {id} --wait=false")).ok();
        running.push((holder, await_state(&pool, next, State::InUse).id));
    }
}

#[needs(containers)]
#[test]
fn a_reclaimed_job_is_warned_and_exits_122_while_a_held_one_stays() {
    let lab = Lab::shared();
    let reclaim = json!({"after": "1s", "minRuntime": "0", "notice": "4s"});
    let spec = json!({"sharing": "Fair", "limits": {"nodes": 2}, "reclaim": reclaim, "labels": [pod_label("small")]});
    let pool = lab.pool(spec);
    let (vision, _quota) = team(&lab, &pool, "vision");
    let (borrower, owner) = (pool.user("borrower"), pool.user("owner").in_group(&vision));
    let mut job = borrower.nodepool("run small --preemptible -- sh -c 'echo started; sleep 600'").start();
    job.await_output("started");
    let held = borrower.request("small --preemptible");
    borrower.nodepool(format!("hold {held} --reason debugging")).ok();

    let owed = owner.request("small --no-wait");
    eventually("it is a claimant", || await_reason(&pool, &owed).ends_with("and is reclaiming some"));
    let outcome =
        job.finish().fails(&format!("it was preemptible and the tenant {vision:?} needed its guarantee back"));
    assert!(outcome.code == Some(122) && outcome.stderr.contains("will be reclaimed in"), "{outcome:?}");
    await_state(&pool, &owed, State::InUse);
    assert_eq!(node(&pool, &held).unwrap().state(), State::Hold);
}

#[test]
fn a_burst_grows_the_warm_stock_up_to_max_ready() {
    let lab = Lab::shared();
    let always = json!([{"timeZone": "Asia/Tokyo", "minReady": 1}]);
    let label = json!({"name": "small", "minReady": 0, "maxReady": 2, "schedule": always, "pod": {"image": IMAGE}});
    let pool = lab.pool(json!({"labels": [label]}));
    let ready = |count| await_status(&pool, "the stock", |it| it.labels.first().is_some_and(|it| it.ready == count));
    ready(1);
    pool.user("ci").request("small --count 3");
    ready(2);
}
