//! `cp` and `port-forward`.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    os::unix::fs::{PermissionsExt, symlink},
};

use serde_json::json;
use tempfile::TempDir;

use super::small_pool;
use crate::harness::{IMAGE, Lab, PATIENCE};

#[needs(containers)]
#[test]
fn files_come_back_as_they_went_and_stay_inside_their_destination() {
    let lab = Lab::shared();
    let pool = small_pool(&lab, 1);
    let alice = pool.user("alice");
    let id = alice.request("small");
    let home = TempDir::new().unwrap();
    let path = |name: &str| home.path().join(name);
    let cp = |paths: &str| alice.nodepool(format!("cp {}", paths.replace("ID", &id))).dir(&home);
    let long = format!("a b/{}", "é".repeat(90));
    let bytes: Vec<u8> = (0..=255).cycle().take(1_000_003).collect();
    fs::create_dir_all(path("in/a b/empty")).unwrap();
    fs::write(path("in").join(&long), &bytes).unwrap();
    fs::write(path("in/-run"), "#!/bin/sh\necho ran\n").unwrap();
    fs::set_permissions(path("in/-run"), fs::Permissions::from_mode(0o755)).unwrap();
    symlink("-run", path("in/link")).unwrap();
    symlink("/etc", path("in/outside")).unwrap();

    cp("in 'ID:/new/$(x) y'").ok();
    let back = cp("'ID:/new/$(x) y' out").outcome();
    assert!(back.succeeded() && back.stderr.contains("skipping the link ./outside"), "{back:?}");
    assert!(fs::read(path("out").join(&long)).unwrap() == bytes);
    assert!(path("out/a b/empty").is_dir() && path("out/link").is_symlink() && !path("out/outside").is_symlink());

    cp("./out/-run ID:/tmp").ok();
    assert_eq!(alice.nodepool(format!("exec {id} -- /tmp/-run")).ok(), "ran");
    cp("ID:/tmp/-run renamed").ok();
    cp("ID:/tmp/missing renamed").fails("no such file");
    assert_eq!(fs::read_to_string(path("renamed")).unwrap(), "#!/bin/sh\necho ran\n");
    cp("in ID:/proc/nope").fails("cannot copy in to /proc/nope");
    cp("in out").fails("exactly one side");
}

#[needs(containers)]
#[test]
fn a_forwarded_port_serves_until_the_node_is_released() {
    let lab = Lab::shared();
    let serve = "seq 100000 > /tmp/index.html; exec httpd -f -p 8080 -h /tmp";
    let probe = json!({"tcpSocket": {"port": 8080}, "periodSeconds": 1});
    let pool = lab.pool(json!({"labels": [{"name": "web", "pod": {"image": IMAGE, "command": ["sh", "-c", serve], "readinessProbe": probe}}]}));
    let alice = pool.user("alice");
    let id = alice.request("web");
    let mut forward = alice.nodepool(format!("port-forward {id} :8080")).start();
    forward.await_output("-> 8080");
    let address = forward.stdout().split_whitespace().nth(2).unwrap().to_owned();
    let (request, is_whole) =
        ("GET / HTTP/1.0\r\n\r\n", |page: &str| page.starts_with("HTTP/1.1 200") && page.ends_with("\n100000\n"));

    for _ in 0..2 {
        let (mut stream, mut page) = (TcpStream::connect(&address).unwrap(), String::new());
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut page).unwrap();
        assert!(is_whole(&page), "{} bytes", page.len());
    }
    assert!(is_whole(&alice.nodepool(format!("port-forward --stdio {id} 8080")).stdin(request).outcome().stdout));
    alice.nodepool(format!("port-forward --stdio {id} 8081")).fails("connection refused");

    alice.nodepool(format!("release {id}")).ok();
    forward.finish().fails("has been released");
}
