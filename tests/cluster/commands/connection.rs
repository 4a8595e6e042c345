//! kubectl's habits: proxies, KUBECONFIG lists, credential plugins and flags.

use std::{
    fs,
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    thread,
};

use serde_json::json;

use super::{kubeconfig::Kubeconfigs, small_pool};
use crate::harness::{Lab, TestPool, pod_label};

/// A proxy that leads to `server` alone. Returns its URL, and the first line of each request that it gets.
fn proxy(server: &str) -> (String, mpsc::Receiver<String>) {
    let (listener, server) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.to_owned());
    let (url, (sender, seen)) = (format!("http://{}", listener.local_addr().unwrap()), mpsc::channel());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&client).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            sender.send(head[0].clone()).unwrap();
            let upstream = TcpStream::connect(&server).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            for (mut from, mut to) in [(client.try_clone().unwrap(), upstream.try_clone().unwrap()), (upstream, client)]
            {
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
    (url, seen)
}

/// A pool whose one user is a ServiceAccount, and a token of that account.
fn pool_with_token(lab: &Lab) -> (TestPool, String) {
    let pool = lab.pool(json!({"limits": {"nodes": 1}, "labels": [pod_label("small")]}));
    pool.cluster_admin().kubectl("create serviceaccount runner").ok();
    let runner = json!({"kind": "ServiceAccount", "name": "runner", "namespace": pool.namespace});
    pool.edit(&json!({"users": [runner, {"kind": "Group", "name": pool.name}]}));
    let token = pool.cluster_admin().kubectl("create token runner").ok();
    (pool, token)
}

#[test]
fn a_proxy_is_used_unless_no_proxy_names_the_server() {
    let lab = Lab::shared();
    let pool = small_pool(&lab, 1);
    let server = Kubeconfigs::new(&lab).cluster["server"].as_str().unwrap().trim_start_matches("https://").to_owned();
    let (url, seen) = proxy(&server);
    let labels = |exempt: &str| {
        let call = pool.user("alice").nodepool(format!("labels --pool {} -o name", pool.name));
        assert_eq!(call.env("HTTPS_PROXY", &url).env("NO_PROXY", exempt).env("no_proxy", exempt).ok(), "small");
    };
    labels(server.split(':').next().unwrap());
    assert_eq!(seen.try_recv().ok(), None);
    labels("");
    assert_eq!(seen.try_recv().ok(), Some(format!("CONNECT {server} HTTP/1.1")));
}

#[test]
fn a_kubeconfig_list_may_have_missing_and_empty_files_and_flags_choose_the_context() {
    let lab = Lab::shared();
    let (a, b, files) = (small_pool(&lab, 1), small_pool(&lab, 1), Kubeconfigs::new(&lab));
    let good =
        files.write("good", &[("a", &files.cluster, &files.user_of(&a)), ("b", &files.cluster, &files.user_of(&b))]);
    let blank = files.folder.path().join("blank");
    fs::write(&blank, "").unwrap();
    let list =
        std::env::join_paths([files.folder.path().join("missing"), blank, files.write("empty", &[]), good]).unwrap();
    let kubectl = |line: &str| lab.admin().kubectl(format!("nodepool {line}")).env("KUBECONFIG", &list);
    let pool_of_small = r#"-o 'jsonpath={.items[?(@.name=="small")].pool}'"#;

    assert_eq!(kubectl(&format!("labels {pool_of_small}")).ok(), a.name);
    assert_eq!(kubectl(&format!("labels --context b {pool_of_small}")).ok(), b.name);
    assert_eq!(kubectl(&format!("labels --user b {pool_of_small}")).ok(), b.name);
    kubectl("list --context nowhere").fails("has no context \"nowhere\"");
    kubectl("list --user nobody").fails("has no user \"nobody\"");
    kubectl("list --kubeconfig /no/such/file").fails("/no/such/file");
}

#[test]
fn flags_alone_make_a_connection() {
    let lab = Lab::shared();
    let ((pool, token), files) = (pool_with_token(&lab), Kubeconfigs::new(&lab));
    let plugin =
        |line: String| lab.admin().nodepool(line).env("KUBECONFIG", "/dev/null").env("KUBERNETES_SERVICE_HOST", "");
    let list = format!("list --pool {} --server {}", pool.name, files.cluster["server"]);

    plugin(format!("{list} --insecure-skip-tls-verify --token {token}")).ok();
    plugin(format!("{list} --insecure-skip-tls-verify --token wrong")).fails("does not accept your credentials");
    plugin(format!("{list} --token {token}")).fails("certificate");

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let list = format!("list --server http://{} --request-timeout 200ms", silent.local_addr().unwrap());
    plugin(list).fails("no answer in 200ms");
}

#[test]
fn a_credential_plugin_runs_once_shows_its_prompt_and_is_asked_again_on_expiry() {
    let lab = Lab::shared();
    let ((pool, token), files) = (pool_with_token(&lab), Kubeconfigs::new(&lab));
    let log = files.folder.path().join("runs");
    let script = r#"echo 'touch your key' >&2; echo >>"$LOG"
        printf 'kind: ExecCredential\nstatus:\n  token: %s\n  expirationTimestamp: "%s"\n' "$TOKEN" "$(date -u -d "$1" +%FT%TZ)""#;
    let plugin = |line: &str, lifetime: &str| {
        let env = json!([{"name": "TOKEN", "value": token}, {"name": "LOG", "value": log}]);
        let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script, "sh", lifetime], "env": env});
        fs::write(&log, "").unwrap();
        let user = json!({"exec": exec});
        lab.admin().nodepool(line).env("KUBECONFIG", files.write("exec", &[("exec", &files.cluster, &user)]))
    };
    let runs = || fs::read_to_string(&log).unwrap().len();

    let outcome = plugin("request small -o name", "1 hour").outcome();
    assert_eq!((outcome.stderr.as_str(), runs()), ("touch your key\n", 1));
    let first = outcome.ok();

    let mut waiting = plugin("request small", "2 seconds").start();
    waiting.await_output("in the queue");
    let before = runs();
    thread::sleep(std::time::Duration::from_secs(2));
    pool.pool_admin().nodepool(format!("release --force {first}")).ok();
    waiting.finish().ok();
    assert!(runs() > before);
}

#[test]
fn the_servers_warnings_are_shown_once() {
    let lab = Lab::shared();
    let mut label = pod_label("small");
    label["annotations"] = json!({"scheduler.alpha.kubernetes.io/critical-pod": ""});
    let pool = lab.pool(json!({"labels": [label]}));
    let outcome = pool.user("alice").nodepool("request small small --no-wait -o name").outcome();
    assert_eq!(outcome.stderr.matches("Warning: metadata.annotations[scheduler.alpha").count(), 1, "{outcome:?}");
    assert_eq!(outcome.ok().lines().count(), 2);
}
