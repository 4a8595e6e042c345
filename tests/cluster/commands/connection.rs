//! kubectl's habits: proxies, KUBECONFIG lists, credential plugins and flags.

use std::{
    fs,
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    thread,
};

use serde_json::json;

use super::{kubeconfig::Kubeconfigs, live_nodes, small_pool};
use crate::harness::{Call, Lab, TestPool, pod_label};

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
fn a_proxy_is_used_exactly_when_kubectl_uses_it() {
    let lab = Lab::shared();
    let (pool, files) = (small_pool(&lab, 1), Kubeconfigs::new(&lab));
    let real = files.cluster["server"].as_str().unwrap().trim_start_matches("https://");
    let ((url, seen), port) = (proxy(real), real.rsplit_once(':').unwrap().1);
    // It does not count as loopback, and yet leads to the lab's server on this machine.
    let address = "0.0.0.0";
    let with_port = format!("{address}:{port}");
    for (host, variable, exempt, configured, is_proxied) in [
        (address, url.as_str(), "", false, true),
        (address, url.trim_start_matches("http://"), "", false, true),
        (address, &url, "other.test,", false, true),
        (address, &url, "*", false, false),
        (address, "", "*", true, true),
        (address, &url, "0.0.0.0:1,10.0.0.0/8", false, true),
        (address, &url, &with_port, false, false),
        (address, &url, "0.0.0.0/8,", false, false),
        ("127.0.0.1", &url, "", false, false),
        ("localhost", &url, "", false, false),
        ("127.0.0.1", "", "127.0.0.1", true, true),
    ] {
        let mut cluster = files.cluster.clone();
        (cluster["server"], cluster["tls-server-name"]) =
            (format!("https://{host}:{port}").into(), "kubernetes".into());
        cluster["proxy-url"] = if configured { url.as_str() } else { "" }.into();
        let file = files.write("proxied", &[("a", &cluster, &files.user_of(&pool))]);
        for program in ["get --raw /version", &format!("nodepool labels --pool {}", pool.name)] {
            let call = lab.admin().kubectl(format!("{program} --request-timeout 10s")).env("KUBECONFIG", &file);
            let call = call.env("HTTPS_PROXY", variable).env("https_proxy", "");
            let outcome = call.env("NO_PROXY", exempt).env("no_proxy", "").outcome();
            let case = format!("{program} to {host} with {variable:?} and {exempt:?}: {outcome:?}");
            let expected = is_proxied.then(|| format!("CONNECT {host}:{port} HTTP/1.1"));
            assert_eq!(seen.try_iter().last(), expected, "{case}");
            assert!(outcome.succeeded(), "{case}");
        }
    }
}

#[test]
fn a_server_with_no_scheme_is_plain_http_as_for_kubectl() {
    let lab = Lab::shared();
    let files = Kubeconfigs::new(&lab);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut cluster = files.cluster.clone();
    cluster["server"] = listener.local_addr().unwrap().to_string().into();
    let file = files.write("plain", &[("a", &cluster, &json!({"token": "secret"}))]);
    let (sender, seen) = mpsc::channel();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&client).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
            drop(sender.send(head.join("\n")));
            drop(client.write_all(
                b"HTTP/1.1 500 Internal Server Error\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\nno such",
            ));
        }
    });
    for program in ["get --raw /version", "nodepool list"] {
        lab.admin().kubectl(program).env("KUBECONFIG", &file).fails("no such");
        let heads: Vec<_> = seen.try_iter().collect();
        assert!(
            !heads.is_empty() && heads.iter().all(|it| it.contains(" HTTP/1.1") && !it.contains("secret")),
            "{heads:?}"
        );
    }
}

#[test]
fn a_client_certificate_that_cannot_be_used_is_told_why() {
    let lab = Lab::shared();
    let files = Kubeconfigs::new(&lab);
    let openssl = |line: &str| Call::new(format!("openssl {line}")).dir(&files.folder).ok();
    for curve in ["256", "384", "521"] {
        let key = format!("-newkey ec -pkeyopt ec_paramgen_curve:P-{curve} -nodes -keyout {curve}.key");
        openssl(&format!("req -x509 -subj /CN=alice {key} -out {curve}.crt"));
    }
    // Version 3 to version 1, by hand, since newer releases of OpenSSL write none. No one gets to check the signature.
    openssl("x509 -in 256.crt -outform der -out v1.der");
    let mut der = fs::read(files.folder.path().join("v1.der")).unwrap();
    let version = der.windows(5).position(|bytes| bytes == [0xa0, 3, 2, 1, 2]).unwrap();
    der[version + 4] = 0;
    fs::write(files.folder.path().join("v1.der"), der).unwrap();
    openssl("x509 -inform der -in v1.der -out v1.crt");

    for (certificate, key, cause) in [
        ("v1", "256", "is not X.509 version 3"),
        ("521", "521", "P-521 is not supported"),
        ("256", "384", "does not belong"),
    ] {
        let user = json!({"client-certificate": format!("{certificate}.crt"), "client-key": format!("{key}.key")});
        lab.admin()
            .nodepool("list")
            .env("KUBECONFIG", files.write("odd", &[("a", &files.cluster, &user)]))
            .fails(cause);
    }
}

#[test]
fn kuberc_decides_which_credential_plugins_run() {
    let lab = Lab::shared();
    let ((pool, token), files) = (pool_with_token(&lab), Kubeconfigs::new(&lab));
    let (home, answer) = (files.folder.path(), json!({"kind": "ExecCredential", "status": {"token": token}}));
    let arguments = json!(["-c", r#"echo plugin ran >&2; echo "$0""#, answer.to_string()]);
    let user = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": arguments}});
    let kubeconfig = files.write("exec", &[("a", &files.cluster, &user)]);
    fs::create_dir(home.join(".kube")).unwrap();
    let list = |policy: &str| {
        let text =
            format!("apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\ncredentialPluginPolicy: {policy}");
        fs::write(home.join(".kube/kuberc"), text).unwrap();
        let call = lab.admin().nodepool(format!("list --pool {}", pool.name));
        call.env("KUBECONFIG", &kubeconfig).env("HOME", home).env("KUBERC", "")
    };
    let allowing = |entry: &str| list(&format!("Allowlist\ncredentialPluginAllowlist: [{{{entry}}}]"));

    for (call, cause) in [
        (list("DenyAll").outcome(), "kuberc:3: DenyAll forbids the credential plugin sh"),
        (allowing("command: cat").outcome(), "sh is not in credentialPluginAllowlist"),
        (list("denyall").outcome(), "must be AllowAll or DenyAll"),
        (list("AllowAll").env("KUBERC", "/no/such/kuberc").outcome(), "cannot read /no/such/kuberc"),
    ] {
        assert!(!call.fails(cause).stderr.contains("plugin ran"));
    }
    list("AllowAll").ok();
    list("DenyAll").env("KUBERC", "off").ok();
    allowing("name: sh").ok();
    allowing(&format!("command: {}", Call::new("sh -c 'command -v sh'").ok())).ok();
}

#[test]
fn a_hangup_withdraws_a_request_unless_it_is_under_nohup() {
    let lab = Lab::shared();
    let pool = small_pool(&lab, 1);
    let alice = pool.user("alice");
    alice.request("small");
    for (prefix, code) in [("env --default-signal=HUP", 129), ("nohup", 143)] {
        let line = format!("{prefix} kubectl-nodepool request small");
        let mut waiting = alice.flags().iter().fold(Call::new(line), Call::arg).start();
        waiting.await_output("in the queue");
        waiting.signal("HUP");
        if prefix == "nohup" {
            assert_eq!(live_nodes(&pool).len(), 2);
            waiting.signal("TERM");
        }
        assert_eq!((waiting.finish().code, live_nodes(&pool).len()), (Some(code), 1));
    }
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
    outcome.ok();

    let mut waiting = plugin("request small", "2 seconds").start();
    waiting.await_output("in the queue");
    let before = runs();
    thread::sleep(std::time::Duration::from_secs(2));
    // Withdrawing the request takes a call, and so a credential.
    waiting.signal("INT");
    assert_eq!(waiting.finish().code, Some(130));
    assert!(runs() > before);
    assert_eq!(pool.pool_admin().nodepool("list --state queued -o name").ok(), "");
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
