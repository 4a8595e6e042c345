//! `usage`, and what the other commands show of tenants and of controllers' pods.

use serde_json::{Value, json};

use super::{column, small_pool};
use crate::harness::{Actor, IMAGE, Lab, Neighbour, eventually, pod_label, unique, wait_for};

fn day(date: &str, format: u32, rows: &Value) -> Value {
    let metadata = json!({"name": date, "labels": {"nodepool.dev/day": date.replace('-', "")}});
    let through = format!("{date}T12:00:00Z");
    json!({"apiVersion": "nodepool.dev/v1alpha1", "kind": "UsageDay", "metadata": metadata, "format": format, "through": through, "rows": rows})
}

#[test]
fn a_user_reads_what_each_team_has_used_and_cannot_change_it() {
    let lab = Lab::shared();
    let mut warm = pod_label("warm");
    warm["minReady"] = 1.into();
    let pool = lab.pool_beside(Neighbour::WITHOUT_INJECTORS, json!({"labels": [pod_label("cold"), warm]}));
    let (alice, bob, team) = (pool.user("alice"), pool.user("=bob"), unique("team"));
    let spec = json!({"pools": [pool.name], "users": [{"kind": "User", "name": alice.name}]});
    let _team = lab.apply(
        &json!({"apiVersion": "nodepool.dev/v1alpha1", "kind": "PoolQuota", "metadata": {"name": team}, "spec": spec}),
    );
    let usage = |arguments: &str| alice.nodepool(format!("usage --pool {} {arguments}", pool.name));
    eventually("a node is warm", || alice.nodes().iter().any(|node| node["state"] == "ready"));
    assert_eq!(usage("-o json").items(), [Value::Null; 0]);

    let id = alice.request("warm");
    bob.request("cold");
    alice.nodepool(format!("release {id}")).ok();
    let records =
        wait_for("both are counted", || Some(usage("-o json --by tenant,user").items()).filter(|it| it.len() == 2));
    for (user, tenant, warm_hits) in [(&alice.name, &team, 1), (&bob.name, &bob.name, 0)] {
        let record = records.iter().find(|it| it["user"] == **user).unwrap();
        assert_eq!(json!([record["tenant"], record["jobs"], record["warmHits"]]), json!([tenant, 1, warm_hits]));
        assert!((0.0..0.1).contains(&record["nodeHours"].as_f64().unwrap()), "{record}");
    }
    assert!(usage("-o csv --by user").ok().contains(&format!("\n'{},", bob.name)));
    assert!(usage("--by label").ok().starts_with("LABEL   NODE-HOURS"));
    usage("--since today --until yesterday").fails("is after --until");
    alice.nodepool(format!("usage --pool {}x", pool.name)).fails("did you mean");

    let today = usage("--by day -o 'jsonpath={.items[0].day}'").ok();
    for user in [alice.clone(), pool.pool_admin()] {
        user.create(&day("2031-01-01", 1, &json!([]))).fails("cannot create resource \"usagedays\"");
        user.kubectl(format!("patch usageday {today} --type merge -p '{{\"rows\": []}}'"))
            .fails("cannot patch resource");
        user.kubectl(format!("delete usageday {today}")).fails("cannot delete resource");
    }
}

#[test]
fn days_are_chosen_by_date_and_one_of_a_later_format_is_named() {
    let lab = Lab::shared();
    let row = |hours: u32| json!([{"pool": "gone", "tenant": "web", "seconds": {"nodes": hours * 3600}}]);
    let days =
        [("2040-01-30", 1, 1), ("2040-01-31", 1, 2), ("2040-02-01", 1, 4), ("2040-02-02", 2, 8), ("2040-02-03", 1, 16)];
    let _days = days.map(|(date, format, hours)| lab.apply(&day(date, format, &row(hours))));
    let outcome =
        lab.user("ann", &[]).nodepool("usage --pool gone --since 2040-01-31 --until 2040-02-02 -o csv").outcome();
    assert!(outcome.stderr.contains("2040-02-02 is left out: it has format 2"), "{outcome:?}");
    assert_eq!(outcome.ok().lines().nth(1), Some("web,6,0,0,0,0,,"));
}

fn table(actor: &Actor, line: &str) -> Vec<String> {
    actor.nodepool(line).ok().lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn a_jobs_pod_that_fills_the_pool_is_listed_with_its_owner_and_a_capped_priority_is_told() {
    let lab = Lab::shared();
    let pool = small_pool(&lab, 1);
    let alice = pool.user("alice");
    let container = json!({"name": "main", "image": IMAGE, "command": ["sleep", "600"]});
    let template =
        json!({"spec": {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "containers": [container]}});
    let job =
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "build"}, "spec": {"template": template}});
    pool.cluster_admin().create(&job).ok();
    eventually("the Job's pod is let in", || alice.nodes().iter().any(|node| node["state"] != "queued"));
    assert_eq!(column(&alice.nodes(), "owner"), ["Job/build"]);
    assert!(table(&alice, "list")[1].ends_with(" Job/build"));
    assert_eq!([alice.nodepool("list -o name").ok(), alice.nodepool("list --leased").ok()], ["", ""]);

    let asked = alice.nodepool("request small --no-wait --priority 1000").outcome();
    assert!(asked.stderr.contains("priority 1000 counts as 100, the maxPriority of pool"), "{asked:?}");
    assert_eq!(alice.nodepool("request-list -o json").items()[0]["priority"], 100);
}

#[test]
fn a_pool_that_is_not_ready_says_why() {
    let lab = Lab::shared();
    let name = unique("taken");
    let _namespace = lab.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    let pool = lab.unready_pool_beside(&[], &name, json!({"labels": [pod_label("small")]}));
    let cause = wait_for("the keeper says why", || {
        pool.object()["status"]["conditions"][0]["message"].as_str().map(String::from)
    });
    let alice = pool.user("alice");
    for line in [format!("labels --pool {name}"), format!("quota {name}")] {
        let outcome = alice.nodepool(line).outcome();
        assert!(outcome.stderr.contains(&format!("is not ready: {cause}")), "{outcome:?}");
    }
    assert!(alice.kubectl(format!("get pools.nodepool.dev {name}")).ok().ends_with(&cause));
}

#[test]
fn quota_and_request_list_show_a_tenants_guarantee_use_and_borrowing() {
    let lab = Lab::shared();
    let spec = json!({"sharing": "Fair", "limits": {"nodes": 2}, "labels": [pod_label("small")]});
    let pool = lab.pool_beside(Neighbour::WITHOUT_INJECTORS, spec);
    let (team, name) = (unique("team"), &pool.name);
    let spec = json!({"pools": [name], "users": [{"kind": "Group", "name": team}], "guarantee": {"nodes": 1}});
    let _team = lab.apply(
        &json!({"apiVersion": "nodepool.dev/v1alpha1", "kind": "PoolQuota", "metadata": {"name": team}, "spec": spec}),
    );
    let alice = pool.user("alice").in_group(&team);
    alice.request("small --count 2");
    alice.request("small --no-wait");
    let quota = table(&alice, &format!("quota {name}"));
    assert_eq!(quota.last(), Some(&format!("{team} {name} 1 nodes 1 2 1 1")), "{quota:#?}");
    assert!(quota.iter().any(|row| row.starts_with(&format!("{team} PoolQuota group:{team} "))), "{quota:#?}");
    let waiting = table(&alice, "request-list");
    assert!(waiting[1].contains(&format!(" {team} nodes=1 nodes=2 nodes=1 ")), "{waiting:#?}");
    // Whoever cannot list the workloads is not told that nobody uses anything.
    assert!(!table(&lab.user("stranger", &[]), &format!("quota {name}")).iter().any(|row| row.starts_with("TENANT")));
}
