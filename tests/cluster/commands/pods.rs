//! Using a pod node: what it may do, who may enter, and what comes back.

use serde_json::json;
use tempfile::TempDir;

use super::{await_state, small_pool};
use crate::harness::{Call, IMAGE, Lab, eventually, pod_label};

#[needs(containers)]
#[test]
fn only_a_privileged_node_can_mount_and_each_has_its_labels_memory() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"labels": [
        {"name": "plain", "resources": {"limits": {"memory": "48Mi"}}, "pod": {"image": IMAGE}},
        {"name": "root", "pod": {"image": IMAGE, "privileged": true}},
    ]}));
    let alice = pool.user("alice");
    let ids = alice.request("plain root");
    let (plain, root) = ids.split_once('\n').unwrap();

    alice.nodepool(format!("exec {root} -- mount -t tmpfs none /tmp")).ok();
    alice.nodepool(format!("exec {plain} -- mount -t tmpfs none /tmp")).fails("ermission denied");

    let limit = "cat /sys/fs/cgroup/memory.max 2>/dev/null || cat /sys/fs/cgroup/memory/memory.limit_in_bytes";
    assert_eq!(alice.nodepool(format!("exec {plain} -- sh -c '{limit}'")).ok(), (48 << 20).to_string());
    let description = alice.nodepool(format!("describe {root}")).ok();
    assert!(description.lines().any(|line| line.split_whitespace().eq(["Privileged:", "true"])), "{description}");
}

#[needs(containers)]
#[test]
fn one_user_can_neither_enter_nor_release_anothers_node() {
    let lab = Lab::shared();
    let pool = small_pool(&lab, 1);
    let (alice, bob) = (pool.user("alice"), pool.user("bob"));
    let id = alice.request("small");

    let folder = TempDir::new().unwrap();
    for command in ["exec ID -- true", "logs ID", "port-forward ID :80", "cp ID:/etc/passwd ."] {
        assert_eq!(bob.nodepool(command.replace("ID", &id)).dir(&folder).fails("only a node's holder").code, Some(123));
    }
    // The server refuses these too: the plugin's own checks are a courtesy.
    for command in ["release ID", "release --force ID", "extend ID --by 1m", "hold ID --reason mine", "kubeconfig ID"] {
        bob.nodepool(command.replace("ID", &id)).fails(&alice.name);
    }
    bob.kubectl(format!("delete pod {id}")).fails(&alice.name);
    bob.nodepool("release --all").ok();
    assert_eq!(alice.node(&id).unwrap()["state"], "in-use");

    pool.pool_admin().nodepool(format!("release {id}")).fails("--force");
    pool.pool_admin().nodepool(format!("release --force {id}")).ok();
    eventually("the node is gone", || alice.node(&id).is_none());
}

#[needs(containers)]
#[test]
fn exec_carries_streams_words_and_exit_codes() {
    let lab = Lab::shared();
    let pool = small_pool(&lab, 1);
    let alice = pool.user("alice");
    let id = alice.request("small");

    let outcome = alice.nodepool(format!("exec {id} -- sh -c 'echo out; echo err >&2; exit 7'")).outcome();
    assert_eq!((outcome.code, outcome.stdout.as_str(), outcome.stderr.as_str()), (Some(7), "out\n", "err\n"));
    let word = "a b&command=x;$(id) 'é'%20";
    assert_eq!(alice.nodepool(format!("exec {id} -- echo")).arg(word).ok(), word);
    assert_eq!(alice.nodepool(format!("exec {id} -- no-such-program")).fails("no-such-program").code, Some(127));

    // More than any buffer on the way holds, in both directions at once.
    let input = "0123456789abcde\n".repeat(400_000);
    assert!(alice.nodepool(format!("exec -i {id} -- cat")).stdin(input.clone()).outcome().stdout == input);
    assert_eq!(alice.nodepool(format!("exec {id} -- cat")).stdin("unasked").ok(), "");

    let plugin = format!("kubectl-nodepool {}", alice.flags().join(" "));
    let closed = Call::new("sh -c").arg(format!("{plugin} exec {id} -- yes | head -n 1")).outcome();
    assert_eq!((closed.stdout.as_str(), closed.stderr.as_str()), ("y\n", ""));
    let wait_for_size = r#"until [ "$(stty size)" = "33 101" ]; do sleep 0.1; done 2>/dev/null; tty; exit 3"#;
    let typed = format!("stty rows 33 cols 101; {plugin} exec -it {id} -- sh -c '{wait_for_size}'");
    let terminal = Call::new("script --quiet --return /dev/null --command").arg(typed).outcome();
    assert!(terminal.code == Some(3) && terminal.stdout.contains("/dev/pts/"), "{terminal:?}");
}

#[needs(containers)]
#[test]
fn a_node_that_dies_shows_its_reason_log_and_events() {
    let lab = Lab::shared();
    let script = "echo first; echo last words; until [ -e /tmp/die ]; do sleep 0.2; done; exit 9";
    let pool =
        lab.pool(json!({"labels": [{"name": "mortal", "pod": {"image": IMAGE, "command": ["sh", "-c", script]}}]}));
    let alice = pool.user("alice");
    let id = alice.request("mortal");
    let mut following = alice.nodepool(format!("logs -f {id}")).start();
    following.await_output("last words");
    assert_eq!(alice.nodepool(format!("logs {id} --tail 1")).ok(), "last words");

    alice.nodepool(format!("exec {id} -- touch /tmp/die")).outcome();
    assert_eq!(following.finish().ok(), "first\nlast words");
    await_state(&alice, &id, "failed");
    let description = alice.nodepool(format!("describe {id}")).ok();
    for part in ["exited with code 9", "  last words", "Scheduled"] {
        assert!(description.contains(part), "no {part:?} in:\n{description}");
    }
}

#[needs(containers)]
#[test]
fn a_pod_in_its_own_namespace_takes_the_same_commands() {
    let lab = Lab::shared();
    let mut label = pod_label("isolated");
    label["pod"]["ownNamespace"] = true.into();
    let pool = lab.pool(json!({"labels": [label]}));
    let alice = pool.user("alice");
    let folder = TempDir::new().unwrap();
    let node = alice.nodepool("request isolated -o json").items().remove(0);
    let id = node["id"].as_str().unwrap();
    assert_eq!(node["type"], "pod");
    assert_ne!(node["namespace"], pool.namespace);

    assert_eq!(alice.nodepool(format!("exec {id} -- hostname")).ok(), id);
    alice.nodepool(format!("cp {id}:/etc/hostname .")).dir(&folder).ok();
    assert_eq!(std::fs::read_to_string(folder.path().join("hostname")).unwrap().trim(), id);
    alice.nodepool(format!("logs {id}")).ok();
    alice.nodepool(format!("ssh {id}")).fails("use `kubectl nodepool exec`");
    pool.user("bob").nodepool(format!("exec {id} -- true")).fails("only a node's holder");
}
