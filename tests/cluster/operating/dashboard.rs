use std::{
    io::{Read, Write},
    net::TcpStream,
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Actor, Call, Lab, Running, eventually, pod_label};

const MARKUP: &str = "<img src=x onerror=document.title=1>";

struct Dashboard {
    process: Running,
    address: String,
}

impl Dashboard {
    fn of(actor: &Actor, namespace: &str) -> Self {
        let mut process = actor.nodepool(format!("dashboard --port 0 -n {namespace}")).start();
        process.await_output("Ctrl-C");
        let address = process.stdout().trim().trim_start_matches("http://").trim_end_matches('/').to_owned();
        Self { process, address }
    }

    /// The status and the body.
    fn send(&self, request: &str, host: &str, accept: &str) -> (u16, String) {
        let (mut stream, mut answer) = (TcpStream::connect(&self.address).unwrap(), String::new());
        let request = format!("{request} HTTP/1.1\r\nHost: {host}\r\nAccept: {accept}\r\nConnection: close\r\n\r\n");
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    fn json(&self, path: &str) -> Value {
        let (status, body) = self.send(&format!("GET {path}"), &self.address, "application/json");
        assert_eq!(status, 200, "{body}");
        serde_json::from_str(&body).unwrap()
    }

    /// The page as Chromium has it after its script has run.
    fn rendered(&self) -> String {
        let profile = TempDir::new().unwrap();
        let sandbox = if Call::new("id -u").ok() == "0" { "--no-sandbox" } else { "" };
        let quiet = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync";
        let browser = Call::new(format!("chromium --headless {sandbox} {quiet} --virtual-time-budget=1500 --dump-dom"));
        browser
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .arg(format!("http://{}/", self.address))
            .ok()
    }
}

#[test]
fn the_dashboard_shows_what_its_caller_may_see_and_follows_changes() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"limits": {"nodes": 1}, "labels": [pod_label("small")]}));
    let (alice, bob) = (pool.user("alice"), pool.user("bob"));
    let dashboard = Dashboard::of(&alice, &pool.namespace);
    assert_eq!(dashboard.json("/node-list"), json!([]));
    assert_eq!(dashboard.json("/label-list"), json!([{"label": "small"}]));

    let id = alice.request(format!("small --tag 'note={MARKUP}'"));
    bob.request("small --no-wait --request-id second");
    let nodes = json!([{"id": id, "label": ["small"], "state": "in-use"}]);
    let requests = json!([{"id": "second", "requestor": bob.name, "node_types": ["small"]}]);
    eventually("the dashboard has the node and the request", || {
        dashboard.json("/node-list?fields=id,label,state") == nodes
            && dashboard.json("/request-list?fields=id,requestor,node_types") == requests
    });
    assert_eq!(dashboard.json("/node-list?node_id=other"), json!([]));
    let (_, text) = dashboard.send("GET /node-list?fields=id,state", "localhost:1234", "*/*");
    assert_eq!(text.lines().nth(3), Some(&*format!("| {id} | in-use |")), "{text}");

    let seen = Dashboard::of(&lab.user("stranger", &[]), &pool.namespace).json("/state");
    assert_eq!(seen["nodes"], json!([]));
    assert!(seen["problems"][0].as_str().unwrap().contains("no access"), "{seen}");
}

#[needs(chromium)]
#[test]
fn the_page_draws_nodes_and_requests_and_keeps_their_text_as_text() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"limits": {"nodes": 1}, "labels": [pod_label("small")]}));
    let (alice, bob) = (pool.user("alice"), pool.user("bob"));
    let id = alice.request(format!("small --tag 'note={MARKUP}'"));
    bob.request("small --no-wait --request-id second");
    eventually("the pool's status counts the node", || pool.object()["status"]["nodes"] == 1);
    let page = Dashboard::of(&alice, &pool.namespace).rendered();
    for shown in [&id, &bob.name, "second", "1 / 1", "width: 100%", "note=&lt;img src=x"] {
        assert!(page.contains(shown), "no {shown:?} in {page}");
    }
    assert!(!page.contains("<img") && page.contains("<title>nodepool</title>"), "{page}");
}

#[test]
fn the_dashboard_answers_only_reads_under_its_own_name() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({}));
    let dashboard = Dashboard::of(&pool.user("alice"), &pool.namespace);
    let port = dashboard.address.strip_prefix("127.0.0.1:").unwrap();
    for host in ["example.com", "localhost.example.com", "127.0.0.1.example.com:80"] {
        let (status, body) = dashboard.send("GET /state", host, "*/*");
        assert!(status == 403 && body.contains("only as 127.0.0.1"), "{host}: {status} {body}");
    }
    assert_eq!(dashboard.send("POST /state", &dashboard.address, "*/*").0, 405);
    let (status, body) = dashboard.send("GET /node-list?fields=colour", &dashboard.address, "*/*");
    assert!(status == 400 && body.contains("choose from id,"), "{status} {body}");
    pool.user("alice").nodepool(format!("dashboard --port {port}")).fails("choose another --port");

    dashboard.process.signal("TERM");
    dashboard.process.finish().ok();
}
