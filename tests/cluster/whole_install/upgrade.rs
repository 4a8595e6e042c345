use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use nodepool::json::Json;
use serde_json::json;

use crate::harness::{Actor, Lab, eventually, pod_label};
use crate::operating::{await_replicas, install, plain_pod, replicas, scrapes};

/// Each batch is a process, whose start costs more than its requests.
const BATCH: usize = 20;

/// A user's dry runs of pods, one after another, each of which passes both webhooks.
struct Load {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<(usize, Vec<String>)>>,
}

impl Load {
    fn start(user: Actor) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = Arc::clone(&stop);
        let pods: Vec<_> = (0..BATCH).map(|index| plain_pod(&format!("load-{index}"))).collect();
        let batch = json!({"apiVersion": "v1", "kind": "List", "items": pods}).to_string();
        let thread = thread::spawn(move || {
            let (mut gated, mut failures) = (0, Vec::new());
            while !stopped.load(Ordering::Relaxed) {
                let create =
                    user.kubectl("create --validate=false --dry-run=server -o jsonpath={.spec.schedulingGates} -f -");
                let outcome = create.stdin(batch.clone()).outcome();
                gated += outcome.stdout.matches(nodepool::keys::GATE).count();
                failures.extend((!outcome.succeeded()).then_some(outcome.stderr));
                thread::sleep(Duration::from_millis(20));
            }
            (gated, failures)
        });
        Self { stop, thread: Some(thread) }
    }

    fn assert_none_failed(mut self) {
        self.stop.store(true, Ordering::Relaxed);
        let (gated, failures) = self.thread.take().unwrap().join().unwrap();
        assert!(failures.is_empty() && gated >= BATCH, "{gated} passed; these did not: {failures:#?}");
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
    }
}

/// Takes the short lifetime off again, however the test ends.
struct ShortLives(Actor);

impl ShortLives {
    const SET: &str = "-n nodepool-system set env deployment/nodepool-webhook NODEPOOL_CERT_LIFETIME";

    fn begin(admin: &Actor) -> Self {
        admin.kubectl(format!("{}=45s", Self::SET)).ok();
        Self(admin.clone())
    }
}

impl Drop for ShortLives {
    fn drop(&mut self) {
        self.0.kubectl(format!("{}-", Self::SET)).outcome();
    }
}

/// When the certificates that the replicas serve expire.
fn expiries(admin: &Actor) -> BTreeSet<String> {
    let expiry = |text: String| {
        text.lines()
            .find_map(|it| it.strip_prefix("nodepool_certificate_expiry_timestamp_seconds "))
            .unwrap()
            .to_owned()
    };
    scrapes(admin).into_iter().map(expiry).collect()
}

#[needs(containers)]
#[test]
fn no_admission_fails_through_two_upgrades_a_rotation_and_the_loss_of_the_secret() {
    let lab = Lab::exclusive();
    let admin = lab.admin();
    let pool = lab.pool(json!({"labels": [pod_label("small")]}));
    let alice = pool.user("alice");
    let id = alice.request("small");
    let names =
        || replicas(&admin).iter().map(|pod| pod["metadata"]["name"].text().to_owned()).collect::<BTreeSet<_>>();
    let (old_pods, first) = (names(), expiries(&admin));
    let load = Load::start(alice.clone());

    admin.kubectl(r#"-n nodepool-system patch configmap nodepool-version -p '{"data": {"version": "0.0.1"}}'"#).ok();
    let skew = alice.nodepool("version").outcome();
    assert!(skew.stdout.contains("Server: 0.0.1") && skew.stderr.contains("the install is 0.0.1"), "{skew:?}");
    let short_lives = ShortLives::begin(&admin);
    admin.nodepool(install()).ok();
    assert_eq!(alice.nodepool("version").outcome().stderr, "");
    await_replicas(&admin, 2);
    assert!(names().is_disjoint(&old_pods));
    eventually("both replicas serve the next certificate", || expiries(&admin).is_disjoint(&first));

    drop(short_lives);
    admin.nodepool(install()).ok();
    await_replicas(&admin, 2);
    let second = expiries(&admin);
    admin.kubectl("-n nodepool-system delete secret nodepool-webhook-tls").ok();
    eventually("both replicas serve a new certificate", || expiries(&admin).is_disjoint(&second));

    assert_eq!(alice.nodepool(format!("exec {id} -- echo alive")).ok(), "alive");
    alice.request("small");
    load.assert_none_failed();
}
