//! Pods for the Pod Security and charge tests. The cluster tests replay the same ones on a real API server.

use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

/// The RuntimeClass of the seeded pods that have [`overhead`].
pub const RUNTIME_CLASS: &str = "nodepool-test-overhead";
const APPARMOR: &str = "/metadata/annotations/container.apparmor.security.beta.kubernetes.io~1app";

pub fn overhead() -> Value {
    json!({"cpu": "100m", "memory": "10Mi"})
}

/// Sets what a JSON pointer names, making maps on the way. Null removes it.
pub fn with(mut object: Value, pointer: &str, value: impl Into<Value>) -> Value {
    let (parent, last) = pointer.rsplit_once('/').unwrap();
    if object.pointer(parent).is_none() {
        object = with(object, parent, json!({}));
    }
    let key = last.replace("~1", "/").replace("~0", "~");
    match (object.pointer_mut(parent).unwrap(), value.into()) {
        (Value::Array(items), value) if key == "-" => items.push(value),
        (Value::Object(map), Value::Null) => drop(map.remove(&key)),
        (parent, value) => parent[key] = value,
    }
    object
}

/// A pod that meets `restricted`.
pub fn hardened() -> Value {
    let container = |name: &str| {
        let security = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
        json!({"name": name, "image": "localhost/busybox:lab", "securityContext": security})
    };
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "sample"}, "spec": {
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "initContainers": [container("init")],
        "containers": [container("app")],
    }})
}

/// [`hardened`] with one control broken: the rule, whether `baseline` has it too, and the pod.
pub fn one_control_broken() -> Vec<(&'static str, bool, Value)> {
    let spec = |field: &str, value: Value| with(hardened(), &format!("/spec/{field}"), value);
    let own = |field: &str, value: Value| spec(&format!("containers/0/securityContext/{field}"), value);
    let init = |field: &str, value: Value| spec(&format!("initContainers/0/securityContext/{field}"), value);
    let privileged = json!({"privileged": true, "capabilities": {"drop": ["ALL"]}});
    let elsewhere = json!({"httpGet": {"host": "example.com", "port": 80}});
    let host_process = spec("securityContext/windowsOptions/hostProcess", json!(true));
    vec![
        ("privileged", true, spec("containers/0/securityContext", privileged.clone())),
        ("privileged", true, spec("initContainers/0/securityContext", privileged)),
        ("host-process", true, with(host_process, "/spec/hostNetwork", true)),
        ("host-namespaces", true, spec("hostNetwork", json!(true))),
        ("host-namespaces", true, spec("hostPID", json!(true))),
        ("host-namespaces", true, spec("hostIPC", json!(true))),
        ("host-path", true, spec("volumes", json!([{"name": "v", "hostPath": {"path": "/tmp"}}]))),
        ("host-ports", true, spec("containers/0/ports", json!([{"containerPort": 80, "hostPort": 8080}]))),
        ("host-probes", true, spec("containers/0/livenessProbe", elsewhere.clone())),
        ("host-probes", true, spec("containers/0/lifecycle/preStop", elsewhere)),
        ("capabilities", true, init("capabilities/add", json!(["NET_RAW"]))),
        ("apparmor", true, own("appArmorProfile/type", json!("Unconfined"))),
        ("apparmor", true, with(hardened(), APPARMOR, "unconfined")),
        ("selinux", true, own("seLinuxOptions/type", json!("spc_t"))),
        ("selinux", true, spec("securityContext/seLinuxOptions/user", json!("root"))),
        ("proc-mount", true, with(own("procMount", json!("Unmasked")), "/spec/hostUsers", false)),
        ("seccomp", true, init("seccompProfile/type", json!("Unconfined"))),
        ("sysctls", true, spec("securityContext/sysctls", json!([{"name": "kernel.msgmax", "value": "1"}]))),
        ("volume-types", false, spec("volumes", json!([{"name": "v", "nfs": {"server": "nas", "path": "/"}}]))),
        ("privilege-escalation", false, own("allowPrivilegeEscalation", Value::Null)),
        ("privilege-escalation", false, init("allowPrivilegeEscalation", json!(true))),
        ("run-as-non-root", false, spec("securityContext/runAsNonRoot", Value::Null)),
        ("run-as-non-root", false, own("runAsNonRoot", json!(false))),
        ("run-as-user", false, own("runAsUser", json!(0))),
        ("seccomp-required", false, spec("securityContext/seccompProfile", Value::Null)),
        ("drop-capabilities", false, own("capabilities/drop", json!(["NET_RAW"]))),
        ("drop-capabilities", false, own("capabilities/add", json!(["CHOWN"]))),
    ]
}

/// Fields, each with values that pass and values that do not. `*` stands for a container.
fn edits() -> Vec<(String, Value)> {
    let profiles = json!([{"type": "Unconfined"}, {"type": "RuntimeDefault"}, {"type": "Localhost", "localhostProfile": "p"}, null]);
    let shared = json!({
        "runAsNonRoot": [true, false, null],
        "runAsUser": [0, 1000],
        "seccompProfile": profiles,
        "appArmorProfile": profiles,
        "seLinuxOptions": [{"type": "container_t"}, {"type": "container_init_t"}, {"type": "container_kvm_t"},
            {"type": "container_engine_t"}, {"type": "spc_t"}, {"user": "u"}, {"role": "r"}, {"level": "s0"}],
        "windowsOptions": [{"hostProcess": false}, {"runAsUserName": "app"}],
    });
    let each = |names: &str, make: &dyn Fn(&str) -> Value| names.split(' ').map(make).collect::<Value>();
    let handlers = json!([{"httpGet": {"port": 80}}, {"httpGet": {"port": 80, "host": "example.com"}},
        {"tcpSocket": {"port": 80, "host": "127.0.0.1"}}, {"exec": {"command": ["true"]}}]);
    let volumes = json!([{"hostPath": {"path": "/"}}, {"emptyDir": {}}, {}, {"configMap": {"name": "c"}}, {"secret": {"secretName": "s"}},
        {"nfs": {"server": "nas", "path": "/"}}, {"csi": {"driver": "d"}}, {"persistentVolumeClaim": {"claimName": "c"}},
        {"projected": {}}, {"downwardAPI": {}}, {"fc": {"wwids": ["w"]}}, {"flexVolume": {"driver": "d"}}]);
    let others = json!({
        "/spec/hostNetwork": [true, false],
        "/spec/hostPID": [true, false],
        "/spec/hostIPC": [true, false],
        "/spec/hostUsers": [true, false],
        APPARMOR: ["unconfined", "runtime/default", "localhost/p"],
        "/spec/volumes": volumes.as_array().unwrap().iter().map(|source| json!([with(source.clone(), "/name", "v")])).collect::<Value>(),
        "/spec/securityContext/sysctls": each("kernel.shm_rmid_forced kernel.msgmax net.core.somaxconn net.ipv4.ip_local_port_range \
            net.ipv4.ip_local_reserved_ports net.ipv4.ip_unprivileged_port_start net.ipv4.ping_group_range net.ipv4.tcp_fin_timeout \
            net.ipv4.tcp_keepalive_intvl net.ipv4.tcp_keepalive_probes net.ipv4.tcp_keepalive_time net.ipv4.tcp_rmem \
            net.ipv4.tcp_syncookies net.ipv4.tcp_wmem net.ipv4.tcp_slow_start_after_idle net/ipv4/tcp_rmem",
            &|name| json!([{"name": name, "value": "1"}])),
        "*/securityContext": [{"privileged": true}, {"privileged": false}, null],
        "*/securityContext/allowPrivilegeEscalation": [true, null],
        "*/securityContext/procMount": ["Default", "Unmasked"],
        "*/securityContext/capabilities/drop": [["all"], ["NET_RAW", "ALL"], []],
        "*/securityContext/capabilities/add": each("AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP \
            SETGID SETPCAP SETUID SYS_CHROOT NET_RAW NET_ADMIN SYS_ADMIN CAP_CHOWN chown ALL", &|name| json!([name])),
        "*/ports": [[{"containerPort": 80}], [{"containerPort": 80, "hostPort": 0}], [{"containerPort": 81, "hostPort": 81}]],
        "/spec/containers/0/livenessProbe": handlers,
        "/spec/containers/0/readinessProbe": handlers,
        "/spec/containers/0/startupProbe": handlers,
        "/spec/containers/0/lifecycle/postStart": handlers,
        "/spec/containers/0/lifecycle/preStop": handlers,
    });
    let contexts = shared.as_object().unwrap().iter().flat_map(|(field, values)| {
        ["/spec", "*"].map(|owner| (format!("{owner}/securityContext/{field}"), values.clone()))
    });
    contexts.chain(others.as_object().unwrap().clone()).collect()
}

/// An endless run of variations on [`hardened`], the same every time. A few are not valid Kubernetes.
pub fn seeded() -> impl Iterator<Item = Value> {
    let (mut random, edits) = (StdRng::seed_from_u64(1), edits());
    std::iter::repeat_with(move || {
        let names_os = random.random_ratio(1, 30);
        // Windows has no pod-level resources.
        let pod_level = !names_os && random.random_ratio(1, 5);
        let (mut pod, containers) = sized(&mut random, pod_level);
        if names_os {
            pod = with(pod, "/spec/securityContext/seccompProfile", Value::Null);
            pod = containers.iter().fold(pod, |pod, at| with(pod, &format!("{at}/securityContext"), Value::Null));
            return with(pod, "/spec/os/name", *["windows", "linux"].choose(&mut random).unwrap());
        }
        for _ in 0..random.random_range(1..5) {
            let (field, values) = edits.choose(&mut random).unwrap();
            let value = values.as_array().unwrap().choose(&mut random).unwrap();
            if value == "Unmasked" {
                pod = with(pod, "/spec/hostUsers", false);
            }
            pod = with(pod, &field.replace('*', containers.choose(&mut random).unwrap()), value.clone());
        }
        pod
    })
}

/// A pod with containers, sidecars and resources at random, and the pointers to its containers.
fn sized(random: &mut StdRng, pod_level: bool) -> (Value, Vec<String>) {
    // In rising order, so that a request is never above its limit.
    const AMOUNTS: [(&str, [&str; 6]); 2] = [
        ("cpu", ["0.0001", "7m", "0.25", "999m", "1", "2e0"]),
        ("memory", ["1k", "1.5Mi", "64M", "64Mi", "0.1Gi", "1e9"]),
    ];
    let (mut pod, mut containers) = (hardened(), Vec::new());
    let model = pod["spec"]["containers"][0].clone();
    for (list, count) in [("initContainers", random.random_range(0..4)), ("containers", random.random_range(1..4))] {
        pod["spec"][list] = json!([]);
        for index in 0..count {
            let mut container = model.clone();
            if !(list == "containers" && index == 0) {
                container["name"] = format!("c{}", containers.len()).into();
            }
            if list == "initContainers" && random.random() {
                container["restartPolicy"] = "Always".into();
            }
            for (resource, amounts) in AMOUNTS {
                let low = random.random_range(0..amounts.len());
                // A ResourceQuota refuses a container that states nothing, unless its pod does.
                let sides = random.random_range(u8::from(!pod_level)..4);
                for (bit, side, at) in [(1, "requests", low), (2, "limits", random.random_range(low..amounts.len()))] {
                    if sides & bit != 0 {
                        container = with(container, &format!("/resources/{side}/{resource}"), amounts[at]);
                    }
                }
            }
            pod = with(pod, &format!("/spec/{list}/-"), container);
            containers.push(format!("/spec/{list}/{index}"));
        }
    }
    if pod_level {
        let choices = json!([{"requests": {"cpu": "16"}}, {"limits": {"memory": "8Gi"}}, {"limits": {"cpu": "20", "memory": "8Gi"}},
            {"requests": {"memory": "7Gi"}, "limits": {"cpu": "16"}}]);
        pod["spec"]["resources"] = choices[random.random_range(0..4)].clone();
    }
    if random.random_ratio(1, 5) {
        (pod["spec"]["runtimeClassName"], pod["spec"]["overhead"]) = (RUNTIME_CLASS.into(), overhead());
    }
    (pod, containers)
}
