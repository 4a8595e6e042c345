//! `run`: a whole job in one command.

use std::fs;

use serde_json::json;
use tempfile::TempDir;

use super::{column, live_nodes, small_pool};
use crate::harness::{IMAGE, Lab, Neighbour, PATIENCE, eventually, pod_label};

#[needs(containers)]
#[test]
fn a_job_gets_its_files_input_and_neighbour_and_gives_back_its_results() {
    let lab = Lab::shared();
    let serve = "echo rows > /tmp/index.html; exec httpd -f -p 8080 -h /tmp";
    let probe = json!({"tcpSocket": {"port": 8080}, "periodSeconds": 1});
    let database =
        json!({"name": "web", "pod": {"image": IMAGE, "command": ["sh", "-c", serve], "readinessProbe": probe}});
    let pool = lab.pool(json!({"labels": [pod_label("small"), database]}));
    let folder = TempDir::new().unwrap();
    let script = r#"mkdir out; { cat; echo "$CI $PASSED"; wget -qO- "http://$NODEPOOL_MY_DB_HOST:8080"; } >out/log; echo done; exit 3"#;
    fs::write(folder.path().join("job.sh"), script).unwrap();

    let flags = "--with my-db=web --copy-in .:/src --copy-out /src/out:out --env 'CI=$x y' -e PASSED";
    let job = pool.user("ci").nodepool(format!("run small {flags} -- sh job.sh"));
    let outcome = job.dir(&folder).env("PASSED", "on").stdin("input\n").outcome();
    assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(3), "done\n"), "{outcome:?}");
    assert_eq!(fs::read_to_string(folder.path().join("out/log")).unwrap(), "input\n$x y on\nrows\n");
    assert!(live_nodes(&pool).is_empty());
}

#[needs(containers)]
#[test]
fn our_own_failures_have_codes_of_their_own() {
    let lab = Lab::shared();
    let pool = small_pool(&lab, 2);
    let ci = pool.user("ci");
    let folder = TempDir::new().unwrap();
    for (arguments, reason, code) in [
        ("small --copy-in /no/such:/src -- true", "cannot copy /no/such", 125),
        ("small --with a=small --with b=small -- true", "can never fit", 121),
        ("small --with a-b=small --with a.b=small -- true", "NODEPOOL_A_B_HOST", 125),
        ("small --copy-out /no/such:out -- true", "cannot copy /no/such", 125),
    ] {
        assert_eq!(ci.nodepool(format!("run {arguments}")).dir(&folder).fails(reason).code, Some(code), "{arguments}");
    }
    assert!(live_nodes(&pool).is_empty());
}

#[needs(containers)]
#[test]
fn a_failed_job_can_be_held_for_others() {
    let lab = Lab::shared();
    let pool = small_pool(&lab, 2);
    let (ci, alice) = (pool.user("ci"), pool.user("alice"));
    let run = format!("run small --hold-on-failure --hold-for user:{} --request-id job", alice.name);
    ci.nodepool(format!("{run} -- true")).stdin("never read\n".repeat(500_000)).ok();
    assert!(live_nodes(&pool).is_empty());

    let outcome = ci.nodepool(format!("{run} -- sh -c 'echo clue >/tmp/clue; exit 4'")).fails("stays on hold");
    assert_eq!(outcome.code, Some(4));
    ci.nodepool(format!("{run} -- rm /tmp/clue")).fails("is on hold; release it");
    let held = &column(&live_nodes(&pool), "id")[0];
    assert_eq!(alice.nodepool(format!("exec {held} -- cat /tmp/clue")).ok(), "clue");
}

#[needs(containers)]
#[test]
fn a_signal_reaches_the_command_and_the_nodes_are_released() {
    let lab = Lab::shared();
    let pool = small_pool(&lab, 1);
    let script = "trap 'echo cleaning up; exit 42' TERM; echo started; while :; do sleep 1; done";
    let mut job = pool.user("ci").nodepool("run small --hold-on-failure -- sh -c").arg(script).start();
    job.await_output("started");
    job.signal("TERM");
    let outcome = job.finish();
    assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(42), "started\ncleaning up\n"), "{outcome:?}");
    assert!(live_nodes(&pool).is_empty());
}

#[needs(containers)]
#[test]
fn killed_jobs_lose_their_node_and_their_place_and_a_live_one_does_not() {
    let lab = Lab::shared();
    let pool = small_pool(&lab, 2);
    let ci = pool.user("ci");
    let start = |name: &str, sign: &str| {
        let script = "echo started; until [ -e /tmp/end ]; do sleep 1; done";
        let mut job = ci.nodepool(format!("run small --request-id {name} -- sh -c '{script}'")).start();
        job.await_output(sign);
        job
    };
    let live = start("live", "started");
    let (running, waiting) = (start("running", "started"), start("waiting", "in the queue"));
    waiting.signal("KILL");
    running.signal("KILL");

    eventually("only the live job is left", || column(&live_nodes(&pool), "request") == ["live"]);
    ci.nodepool(format!("exec {} -- touch /tmp/end", column(&live_nodes(&pool), "id")[0])).outcome();
    live.finish().ok();
}

#[needs(containers)]
#[test]
fn twenty_two_node_jobs_share_a_limit_of_five() {
    let lab = Lab::shared();
    // Sidecars would make 200 containers of these 40.
    let spec = json!({"limits": {"nodes": 5}, "labels": [pod_label("small")]});
    let pool = lab.pool_beside(Neighbour::WITHOUT_INJECTORS, spec);
    let columns = r#"{.type} {.object.metadata.name} {.object.status.phase} {.object.spec.schedulingGates}{"\n"}"#;
    let history =
        pool.cluster_admin().kubectl(format!("get pods --watch --output-watch-events -o 'jsonpath={columns}'")).start();
    let start = |number| {
        let job =
            pool.user(&format!("ci{}", number % 3)).nodepool(format!("run small --with peer=small -- echo {number}"));
        job.within(PATIENCE * 3).start()
    };
    for (number, job) in (0..20).map(start).collect::<Vec<_>>().into_iter().enumerate() {
        assert_eq!(job.finish().ok(), number.to_string());
    }
    assert!(live_nodes(&pool).is_empty());

    let (events, mut open, mut most) = (history.stdout(), std::collections::HashSet::new(), 0);
    for event in events.lines() {
        match event.split_whitespace().collect::<Vec<_>>()[..] {
            ["DELETED", name, ..] | [_, name, "Succeeded" | "Failed"] => drop(open.remove(name)),
            [_, name, _] => drop(open.insert(name)),
            _ => {}
        }
        most = open.len().max(most);
    }
    assert!((2..=5).contains(&most), "{most} gates were open at once");
}
