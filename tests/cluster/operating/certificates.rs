use std::{env, fs, net::TcpListener, path::Path};

use serde_json::json;
use tempfile::TempDir;

use crate::harness::{Call, Lab, eventually};

/// Writes a self-signed pair for the webhook's Service, as `NAME.crt` and `NAME.key`.
pub fn make_pair(folder: &Path, name: &str) {
    let key = format!("-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key");
    let names = format!("-subj /CN={name} -addext subjectAltName=DNS:nodepool-webhook.nodepool-system.svc");
    Call::new(format!("openssl req -x509 -days 30 {key} {names} -out {name}.crt")).dir(folder).ok();
}

/// A replica of the test's own, since the kubelet takes a minute to update a mounted Secret. It acts as a user with no
/// rights, so it takes no part in the install.
#[test]
fn a_mounted_pair_is_reloaded_and_the_last_good_one_survives_a_bad_one() {
    let lab = Lab::shared();
    let folder = TempDir::new().unwrap();
    let path = |name: &str| folder.path().join(name);
    let mount = |certificate: &str, key: &str| {
        fs::copy(path(&format!("{certificate}.crt")), path("tls.crt")).unwrap();
        fs::copy(path(&format!("{key}.key")), path("tls.key")).unwrap();
    };
    for name in ["first", "second"] {
        make_pair(folder.path(), name);
    }
    mount("first", "first");
    let mut kubeconfig = lab.admin().kubectl("config view --raw --minify -o json").json();
    kubeconfig["users"][0]["user"]["as"] = json!("nobody");
    fs::write(path("kubeconfig"), kubeconfig.to_string()).unwrap();

    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let program = format!("{}/nodepool-webhook", env::var("NODEPOOL_LAB_DIR").unwrap());
    let replica = Call::new(format!("{program} --listen {address} --health-listen 127.0.0.1:0 --tls-dir ."));
    let mut replica = replica.dir(&folder).env("KUBECONFIG", path("kubeconfig")).start();
    let serves = |name: &str| {
        let handshake =
            Call::new(format!("openssl s_client -connect {address} -verify_return_error -CAfile {name}.crt"));
        handshake
            .dir(&folder)
            .outcome()
            .stdout
            .contains(fs::read_to_string(path(&format!("{name}.crt"))).unwrap().trim())
    };
    eventually("the first pair is served", || serves("first"));
    let offer = format!("openssl s_client -connect {address} -groups X25519:P-256:P-384");
    assert!(Call::new(offer).outcome().stdout.contains("Temp Key: X25519"), "the client's key share is not used");

    mount("second", "first");
    replica.await_output("the key does not match the certificate");
    assert!(serves("first"));
    fs::write(path("tls.key"), "half a ke").unwrap();
    replica.await_output("the key is not PEM");
    assert!(serves("first"));

    mount("second", "second");
    eventually("the second pair is served", || serves("second"));
    assert!(!replica.stderr().contains("PRIVATE KEY"));
}
