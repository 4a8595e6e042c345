//! Jobs, copies, logs and forwarded ports over a link that is slow, breaks or goes silent.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    os::{fd::OwnedFd, unix::net::UnixStream},
    thread,
    time::Duration,
};

use rand::RngCore;
use serde_json::json;
use tempfile::TempDir;

use super::{column, lean_pool, live_nodes};
use crate::harness::{IMAGE, Lab, Link, PATIENCE, Relay, TestPool, eventually, pod_label};

fn pool(lab: &Lab) -> TestPool {
    lean_pool(lab, &json!([pod_label("small")]))
}

#[needs(containers)]
#[test]
fn a_slow_reader_and_a_slow_link_get_every_byte_and_the_true_code() {
    let lab = Lab::shared();
    let pool = pool(&lab);
    let (ci, relay, home) = (pool.user("ci"), Relay::new(Link::Slow(1_000_000)), TempDir::new().unwrap());
    let id = ci.request("small");
    let flood = "-- sh -c 'head -c 12000000 /dev/zero; exit 3'";
    let slowly = r#""$@" | { for _ in $(seq 20); do head -c 500000; sleep 0.4; done; cat; } | wc -c"#;
    let pausing = r#""$@" | { head -c 1; sleep 35; cat; } | wc -c"#;
    let readers = [("run small", slowly), ("run small", pausing), (&format!("exec {id}"), slowly)]
        .map(|(command, reader)| ci.nodepool(format!("{command} {flood}")).in_script(reader).start());

    let mut noise = vec![0; 30_000_000];
    rand::rng().fill_bytes(&mut noise);
    fs::write(home.path().join("noise"), &noise).unwrap();
    ci.nodepool(format!("cp noise {id}:/tmp/there")).dir(&home).ok();
    let copies = [format!("cp {id}:/tmp/there back"), format!("cp noise {id}:/tmp/again")]
        .map(|line| relay.nodepool(&ci, line).dir(&home).start());
    assert_eq!(copies.map(|copy| copy.finish().ok()), [""; 2]);
    assert!(fs::read(home.path().join("back")).unwrap() == noise);
    ci.nodepool(format!("exec {id} -- cmp /tmp/there /tmp/again")).ok();
    for outcome in readers.map(crate::harness::Running::finish) {
        assert_eq!((outcome.code, outcome.stdout.trim()), (Some(3), "12000000"), "{outcome:?}");
    }
}

#[needs(containers)]
#[test]
fn a_copy_over_a_slow_link_is_compressed_and_goes_on_where_it_broke() {
    let lab = Lab::shared();
    let pool = pool(&lab);
    let (ci, relay, home) = (pool.user("ci"), Relay::new(Link::Slow(2_000_000)), TempDir::new().unwrap());
    let id = ci.request("small");
    let text = (0..1_000_000).fold(String::new(), |text, line| {
        text + "a line that a build might print: " + ["a\n", "bb\n", "ccc\n"][line % 3]
    });
    fs::write(home.path().join("log"), &text).unwrap();
    for paths in [format!("log {id}:/tmp/log"), format!("{id}:/tmp/log back")] {
        let before = relay.bytes();
        let copy = relay.nodepool(&ci, format!("cp {paths}")).dir(&home).start();
        eventually("the copy is under way", || relay.bytes() > before + 200_000);
        relay.spell(Link::Down, 0.5);
        relay.set(Link::Slow(2_000_000));
        let outcome = copy.finish();
        assert!(outcome.succeeded() && outcome.stderr.contains("reconnected"), "{outcome:?}");
        assert!(relay.bytes() - before < text.len() / 2, "{} bytes passed for {paths}", relay.bytes() - before);
    }
    assert!(fs::read_to_string(home.path().join("back")).unwrap() == text);
}

#[needs(containers)]
#[test]
fn a_job_goes_on_through_resets_and_refusals_and_is_copied_out_held_and_released() {
    let lab = Lab::shared();
    let pool = pool(&lab);
    let (ci, relay, home) = (pool.user("ci"), Relay::new(Link::RefusingExec), TempDir::new().unwrap());
    let script = "echo ran >>/tmp/runs; cat; for i in $(seq 60); do echo $i; echo e$i >&2; sleep 0.2; done; exit 3";
    let line = format!("run small --hold-on-failure --copy-out /tmp/runs:runs -- sh -c '{script}'");
    let mut job = relay.nodepool(&ci, line).dir(&home).stdin("input\n").start();
    job.await_output("HTTP 500");
    relay.set(Link::Good);
    job.await_output("input\n");
    relay.spell(Link::Down, 0.5);
    job.await_output("\n10\n");
    relay.spell(Link::Down, 10.0);
    job.await_output("\n60\n");
    // Whichever of the last steps each of these hits.
    for _ in 0..8 {
        relay.spell(Link::Down, 0.2);
        thread::sleep(Duration::from_millis(200));
    }
    let outcome = job.finish().fails("stays on hold");
    let numbers: Vec<_> = (1..=60).map(|number| number.to_string()).collect();
    assert_eq!((outcome.code, &outcome.stdout), (Some(3), &format!("input\n{}\n", numbers.join("\n"))));
    assert_eq!(outcome.stderr.lines().filter_map(|line| line.strip_prefix('e')).collect::<Vec<_>>(), numbers);
    assert!(outcome.stderr.contains("trying again for up to 1m") && outcome.stderr.contains("reconnected"));
    assert_eq!(fs::read_to_string(home.path().join("runs")).unwrap(), "ran\n");

    let lost = relay.nodepool(&ci, "run small --hold-on-failure --copy-out /no/such:out -- true").dir(&home);
    assert_eq!(lost.fails("the results could not be copied").code, Some(125));
    assert_eq!(column(&live_nodes(&pool), "state"), ["hold"; 2]);

    let mut impatient =
        relay.nodepool(&ci, "run small --reconnect-timeout 1s -- sh -c 'echo started; sleep 600'").start();
    impatient.await_output("started");
    relay.set(Link::Down);
    assert_eq!(impatient.finish().fails("allow longer with --reconnect-timeout").code, Some(125));
}

#[needs(containers)]
#[test]
fn idle_limits_end_nothing_and_a_silent_link_is_noticed() {
    let lab = Lab::shared();
    let talk = "echo one; nc -ll -p 7 -e cat & for word in two three; do until [ -e /tmp/$word ]; do sleep 0.2; done; echo $word; done";
    let talker = json!({"name": "talker", "pod": {"image": IMAGE, "command": ["sh", "-c", talk]}});
    let pool = lean_pool(&lab, &json!([pod_label("small"), talker]));
    let (ci, relay) = (pool.user("ci"), Relay::new(Link::IdleLimit(8)));
    let id = ci.request("talker");
    let mut job =
        relay.nodepool(&ci, "run small -- sh -c 'echo started; sleep 12; echo idled; sleep 5; exit 3'").start();
    let mut log = relay.nodepool(&ci, format!("logs -f {id}")).start();
    let mut forward = relay.nodepool(&ci, format!("port-forward {id} :7")).start();
    log.await_output("one");
    forward.await_output("-> 7");
    let mut stream = TcpStream::connect(forward.stdout().split_whitespace().nth(2).unwrap()).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut echo = || stream.write_all(b"x").and_then(|()| stream.read(&mut [0]));
    assert_eq!(echo().unwrap(), 1);

    job.await_output("idled");
    assert!(!job.stderr().contains("lost the connection"), "{}", job.stderr());
    assert_eq!(echo().unwrap(), 1);
    ci.nodepool(format!("exec {id} -- touch /tmp/two")).ok();
    log.await_output("two");

    relay.set(Link::Good);
    relay.silence();
    assert_eq!(echo().unwrap_err().kind(), std::io::ErrorKind::ConnectionReset);
    ci.nodepool(format!("exec {id} -- touch /tmp/three")).outcome();
    assert_eq!(log.finish().ok(), "one\ntwo\nthree");
    let outcome = job.finish().fails("no answer in");
    assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(3), "started\nidled\n"));
}

#[needs(containers)]
#[test]
fn secrets_and_long_variables_reach_the_command_and_no_url() {
    let lab = Lab::shared();
    let pool = pool(&lab);
    let (ci, relay, home) = (pool.user("ci"), Relay::new(Link::Good), TempDir::new().unwrap());
    fs::write(home.path().join("key"), "hunter1\n'$(x)\n").unwrap();
    let flags = format!("--secret KEY=@key --secret TOKEN --env LONG={} --hold-on-failure", "v".repeat(70_000));
    let script = r#"printf %s "$KEY$TOKEN ${#LONG}"; cat /proc/[0-9]*/cmdline | grep -c hunte[r]; exit 1"#;
    let job = || relay.nodepool(&ci, format!("run small {flags} -- sh -c")).arg(script);
    let outcome = job().dir(&home).env("TOKEN", "hunter2").fails("stays on hold");
    assert_eq!(outcome.stdout, "hunter1\n'$(x)\nhunter2 700000\n");

    let on_terminal = r#"script --quiet --return /dev/null --command "${*@Q}""#;
    let typed = relay.nodepool(&ci, "run small -t --secret TOKEN -- sh -c 'tty; echo $TOKEN'").in_script(on_terminal);
    let typed = typed.env("TOKEN", "hunter3").env("SHELL", "/bin/bash").ok();
    assert!(typed.contains("/dev/pts/") && typed.contains("hunter3"), "{typed}");

    let kept = [relay.urls(), outcome.stderr, pool.cluster_admin().kubectl("get pods,events -o json").ok()];
    assert!(kept[0].contains("/exec?") && kept.iter().all(|text| !text.contains("hunter") && !text.contains("vvvv")));
    assert!(!ci.nodepool("run small --secret TOKEN=hunter4 -- true").fails("takes no value").stderr.contains("hunter"));
}

#[needs(containers)]
#[test]
fn streams_that_do_not_block_lose_nothing() {
    let lab = Lab::shared();
    let pool = pool(&lab);
    let mut command =
        pool.user("ci").nodepool("run small -- sh -c 'cat >/tmp/in; cat /tmp/in; cat /tmp/in >&2'").into_command();
    let [(mut input, stdin), (output, stdout), (errors, stderr)] = [(); 3].map(|()| {
        let (ours, theirs) = UnixStream::pair().unwrap();
        theirs.set_nonblocking(true).unwrap();
        (ours, OwnedFd::from(theirs))
    });
    let mut child = command.stdin(stdin).stdout(stdout).stderr(stderr).spawn().unwrap();
    drop(command);
    let part = "0123456789abcde\n".repeat(100_000);
    let readers = [output, errors].map(|mut stream| {
        thread::spawn(move || {
            let mut bytes = vec![0];
            stream.read_exact(&mut bytes).unwrap();
            thread::sleep(Duration::from_secs(1));
            stream.read_to_end(&mut bytes).map(|_| bytes).unwrap()
        })
    });
    for _ in 0..2 {
        input.write_all(part.as_bytes()).unwrap();
        thread::sleep(Duration::from_millis(500));
    }
    drop(input);
    assert!(child.wait().unwrap().success());
    assert!(readers.into_iter().all(|reader| reader.join().unwrap() == part.repeat(2).as_bytes()));
}

#[needs(containers)]
#[test]
fn a_job_ends_with_its_command_and_can_leave_stdin_alone() {
    let lab = Lab::shared();
    let pool = pool(&lab);
    let ci = pool.user("ci");
    assert_eq!(ci.nodepool("run small -- sh -c 'sleep 600 & exit 3'").outcome().code, Some(3));
    let looping = ci
        .nodepool("run small --no-stdin -- sh -c 'cat; echo $0'")
        .in_script(r#"while read -r it; do "$@" "$it"; done"#);
    assert_eq!(looping.stdin("one\ntwo\n").ok(), "one\ntwo");

    let mut job =
        ci.nodepool("run small -- sh -c").arg("trap 'exit 42' INT; echo started; while :; do sleep 1; done").start();
    job.await_output("started");
    job.signal("INT");
    assert_eq!(job.finish().code, Some(42));
}

#[needs(containers)]
#[test]
fn a_read_only_node_keeps_jobs_and_one_with_no_shell_is_still_entered() {
    let lab = Lab::shared();
    let security = json!({"readOnlyRootFilesystem": true, "runAsUser": 4321});
    let sealed = json!({"containers": [{"name": "main", "image": IMAGE, "securityContext": security}]});
    let bare = json!({"image": std::env::var("NODEPOOL_LAB_IMAGE").unwrap(), "entrypoint": true});
    let pool = lean_pool(&lab, &json!([{"name": "sealed", "pod": {"spec": sealed}}, {"name": "bare", "pod": bare}]));
    let ci = pool.user("ci");
    let ids = ci.request("sealed bare");
    let (sealed, bare) = ids.split_once('\n').unwrap();

    let outcome =
        ci.nodepool(format!("exec -i {sealed} -- sh -c 'id -u; cat; ls -A /dev/shm'")).stdin("input\n").outcome();
    assert!(outcome.stdout.starts_with("4321\ninput\n.nodepool-job-") && outcome.stderr.is_empty(), "{outcome:?}");
    let mut reading = ci.nodepool(format!("exec {sealed} -- sh -c 'while echo here; do sleep 0.2; done'")).start();
    reading.await_output("here");
    reading.signal("TERM");
    assert_eq!(reading.finish().code, Some(143));
    eventually("earlier jobs are gone", || {
        ci.nodepool(format!("exec {sealed} -- ls -A /dev/shm")).ok().lines().count() == 1
    });
    let outcome = ci.nodepool(format!("exec {bare} -- /nodepool-webhook --version")).outcome();
    assert!(outcome.stderr.contains("cannot keep a job, since it has no sh"), "{outcome:?}");
    assert!(outcome.ok().starts_with("nodepool-webhook "));
}

#[needs(containers)]
#[test]
fn a_job_finds_the_warm_node_that_it_got_while_the_answer_was_lost() {
    let lab = Lab::shared();
    let pool = lean_pool(&lab, &json!([{"name": "small", "minReady": 1, "pod": {"image": IMAGE}}]));
    let (ci, admin, relay) = (pool.user("ci"), pool.cluster_admin(), Relay::new(Link::LosingCreate));
    let pods = |selector: &str| admin.kubectl(format!("get pods -o name -l {selector}")).ok();
    admin.kubectl("wait pod --for=create -l nodepool.dev/warm --timeout=1m").ok();
    admin.kubectl("wait pod --for=condition=Ready -l nodepool.dev/warm --timeout=1m").ok();
    let warm = pods("nodepool.dev/warm");
    let job = relay.nodepool(&ci, "run small -- hostname").start();
    eventually("the warm node has taken the request's place", || pods("!nodepool.dev/warm") == warm);
    relay.set(Link::Good);
    assert_eq!(format!("pod/{}", job.finish().ok()), warm);
}
