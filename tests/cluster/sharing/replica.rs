//! A replica of a test's own, on loopback. It may only read, so it takes no part in the install.

use std::{
    env, fs, io,
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use nodepool::json::Json;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Applied, Call, Lab, Running, eventually, unique};

pub struct Replica {
    pub process: Running,
    address: SocketAddr,
    /// Its connections to the API server, which pass through the test.
    connections: Arc<Mutex<Vec<TcpStream>>>,
    _rights: [Applied; 2],
    _folder: TempDir,
}

impl Replica {
    /// Returns once it is ready.
    pub fn start(lab: &Lab) -> Self {
        let (name, folder, connections) = (unique("reader"), TempDir::new().unwrap(), Arc::default());
        let rights = may_read(lab, &name);
        let mut kubeconfig = lab.admin().kubectl("config view --raw --minify -o json").json();
        kubeconfig["users"][0]["user"]["as"] = name.into();
        let cluster = &mut kubeconfig["clusters"][0]["cluster"];
        let server: SocketAddr = cluster["server"].text().trim_start_matches("https://").parse().unwrap();
        cluster["server"] = format!("https://{}", relay(server, Arc::clone(&connections))).into();
        cluster["tls-server-name"] = server.ip().to_string().into();
        fs::write(folder.path().join("kubeconfig"), kubeconfig.to_string()).unwrap();
        let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key";
        Call::new(format!("openssl req -x509 {key} -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -out tls.crt"))
            .dir(&folder)
            .ok();

        let [address, health] =
            [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()).map(|it| it.local_addr().unwrap());
        let program = format!("{}/nodepool-webhook", env::var("NODEPOOL_LAB_DIR").unwrap());
        let line = format!("{program} --listen {address} --health-listen {health} --tls-dir . --log-level debug");
        let call = Call::new("sh -c").arg(format!("echo $$; exec {line}")).dir(&folder);
        let process = call.env("KUBECONFIG", folder.path().join("kubeconfig")).env("MIMALLOC_PURGE_DELAY", "0").start();
        eventually("the replica is ready", || {
            Call::new(format!("{CURL} http://{health}/readyz")).outcome().succeeded()
        });
        Self { process, address, connections, _rights: rights, _folder: folder }
    }

    /// The most memory that it has had, in MiB.
    pub fn peak(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.stdout().trim())).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10
    }

    pub fn cut_connections(&self) {
        for connection in self.connections.lock().unwrap().drain(..) {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }

    /// Posts a review as any pod could. Returns the denial's text, or nothing.
    pub fn validate(&self, request: &Value) -> String {
        let post = Call::new(format!("{CURL} --insecure --data-binary @- https://{}/validate", self.address));
        post.stdin(json!({"request": request}).to_string()).json()["response"]["status"]["message"].text().to_owned()
    }
}

const CURL: &str = "curl --silent --show-error --fail --noproxy 127.0.0.1";

fn may_read(lab: &Lab, user: &str) -> [Applied; 2] {
    let object = |kind: &str, mut fields: Value| {
        let head = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": user}});
        json_patch::merge(&mut fields, &head);
        lab.apply(&fields)
    };
    let rules = json!([
        {"apiGroups": [""], "resources": ["pods", "namespaces"], "verbs": ["list", "watch"]},
        {"apiGroups": ["nodepool.dev", "kubevirt.io", "instancetype.kubevirt.io"], "resources": ["*"], "verbs": ["list", "watch"]},
    ]);
    let binding =
        json!({"roleRef": {"kind": "ClusterRole", "name": user}, "subjects": [{"kind": "User", "name": user}]});
    [object("ClusterRole", json!({"rules": rules})), object("ClusterRoleBinding", binding)]
}

/// Passes connections on to `server`, and returns where it takes them.
fn relay(server: SocketAddr, connections: Arc<Mutex<Vec<TcpStream>>>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let far = TcpStream::connect(server).unwrap();
            for (from, to) in [(&near, &far), (&far, &near)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                thread::spawn(move || {
                    let _ = io::copy(&mut from, &mut to);
                    to.shutdown(Shutdown::Both)
                });
            }
            connections.lock().unwrap().push(near);
        }
    });
    address
}
