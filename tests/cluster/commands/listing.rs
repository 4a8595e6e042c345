//! `list`, `labels`, `quota` and completion.

use serde_json::json;

use super::{column, small_pool};
use crate::harness::{Call, IMAGE, Lab, eventually, pod_label, unique};

fn words(text: &str) -> Vec<Vec<&str>> {
    text.lines().map(|line| line.split_whitespace().collect()).collect()
}

#[test]
fn list_filters_sorts_and_formats() {
    let lab = Lab::shared();
    let pool = lab.pool(
        json!({"labels": [pod_label("small"), {"name": "big", "labels": {"tier": "x"}, "pod": {"image": IMAGE}}]}),
    );
    let (alice, bob) = (pool.user("alice"), pool.user("bob"));
    let (small, big) = (alice.request("small --tag build-id=1 --ttl 2h"), bob.request("big --ttl 1h"));
    let list = |arguments: &str| alice.nodepool(format!("list -n {} {arguments}", pool.namespace)).ok();

    for filter in ["--mine", "--label small", "--tag build-id=1", "-l 'tier!=x'", &format!("--holder {}", alice.name)] {
        assert_eq!(list(&format!("-o name {filter}")), small, "{filter}");
    }
    assert_eq!(list("--state queued,hold"), "");
    assert_eq!(list("--sort-by .expires -o 'jsonpath={.items[*].id}'"), format!("{big} {small}"));
    let custom = list("--sort-by .label -o custom-columns=L:.label,B:.tags.build-id");
    assert_eq!(words(&custom), [["L", "B"], ["big", "<none>"], ["small", "1"]]);
    assert_eq!(words(&list("--mine"))[0], ["ID", "LABEL", "POOL", "TYPE", "STATE", "HOLDER", "AGE", "EXPIRES"]);
    assert_eq!(
        words(&list("--mine --no-headers"))[0][..6],
        [&small, "small", &pool.name, "pod", "in-use", &alice.name]
    );
    let host = alice.get(format!("pod {small}")).unwrap()["spec"]["nodeName"].take();
    assert!(words(&list("--mine --detail"))[1].contains(&host.as_str().unwrap()));
    assert!(list("-o yaml").starts_with("items:\n"));

    alice.nodepool(format!("list --pool {}x", pool.name)).fails(&format!("did you mean {:?}", pool.name));
    lab.user("outsider", &[]).nodepool(format!("list --pool {}", pool.name)).fails("no access to pool");
}

#[test]
fn a_watch_follows_a_node_to_its_end() {
    let lab = Lab::shared();
    let pool = small_pool(&lab, 1);
    let alice = pool.user("alice");
    let mut watch =
        alice.nodepool(format!("list --pool {} -w --no-headers -o custom-columns=I:.id,S:.state", pool.name)).start();
    let id = alice.request("small");
    watch.await_output("in-use");
    alice.nodepool(format!("release {id}")).ok();
    watch.await_output("deleted");
    assert_eq!(words(&watch.stdout()).last().unwrap(), &[id.as_str(), "deleted"]);
}

#[test]
fn labels_are_those_that_the_caller_may_use() {
    let lab = Lab::shared();
    let secret = json!({"name": "root", "users": [{"kind": "User", "name": "carol"}], "pod": {"image": IMAGE, "privileged": true}});
    let pool = lab.pool(json!({"defaults": {"requests": {"cpu": "10m"}}, "labels": [pod_label("small"), secret]}));
    let labels = |arguments: &str| pool.user("alice").nodepool(format!("labels --pool {} {arguments}", pool.name));
    assert_eq!(words(&labels("--no-headers").ok()), [["small", &pool.name, "pod", "0", "false", "cpu=10m", "<none>"]]);
    let all = labels("--all -o json").items();
    assert_eq!(column(&all, "name"), ["small", "root"]);
    assert_eq!((&all[1]["allowed"], &all[1]["privileged"]), (&json!(false), &json!(true)));
}

#[test]
fn quota_shows_each_limit_and_who_holds_it() {
    let lab = Lab::shared();
    let (pool, each) = (small_pool(&lab, 5), unique("each"));
    let spec = json!({"pools": [pool.name], "perUser": true, "limits": {"nodes": 2}});
    let _quota = lab.apply(&json!({"apiVersion": nodepool::keys::API_VERSION, "kind": "PoolQuota", "metadata": {"name": each}, "spec": spec}));
    let (alice, bob) = (pool.user("alice"), pool.user("bob"));
    alice.request("small small");
    bob.request("small");

    let table = bob.nodepool(format!("quota {} --no-headers", pool.name)).ok();
    let (alices, bobs) = (format!("{}=2", alice.name), format!("{}=1", bob.name));
    for row in [
        [pool.name.as_str(), "Pool", "all", "nodes", "3", "5", &format!("{alices},{bobs}")],
        [&each, "PoolQuota", &alice.name, "nodes", "2", "2", &alices],
        [&each, "PoolQuota", &bob.name, "nodes", "1", "2", &bobs],
    ] {
        assert!(words(&table).contains(&row.to_vec()), "no {row:?} in:\n{table}");
    }
    let outsider = lab.user("outsider", &[]);
    eventually("an outsider sees the total, and no names", || {
        let record = outsider.nodepool(format!("quota {} -o json", pool.name)).items().remove(0);
        record["used"]["nodes"] == "3" && record["holders"] == json!([])
    });
}

#[test]
fn kubectl_completes_commands_labels_pools_and_ids() {
    let lab = Lab::shared();
    let label = unique("label");
    let pool = lab.pool(json!({"labels": [pod_label(&label)]}));
    let alice = pool.user("alice");
    let id = alice.request(format!("{label} --no-wait"));
    let complete = |typed: String| {
        let answer = Call::new(format!("kubectl __complete nodepool {typed}")).ok();
        answer.lines().map(|line| line.split('\t').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let who = alice.flags().join(" ");
    assert_eq!(complete("rele".into()), ["release", ":4"]);
    assert_eq!(complete("list --state ho".into()), ["hold", ":4"]);
    assert_eq!(complete(format!("request {who} small {}", &label[..12])), [&label, ":4"]);
    assert_eq!(complete(format!("list {who} --pool {}", &pool.name[..11])), [&pool.name, ":4"]);
    assert_eq!(complete(format!("exec {who} -n {} ''", pool.namespace)), [&id, ":4"]);
}
