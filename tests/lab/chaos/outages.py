"""Two long faults, each with nodes of its own to show what must outlast it and what must not."""

import os
import signal
import subprocess
import time

from chaos.clients import plugin_once
from drive import IMAGE, LEASE, apply, await_pools, call, ours, pid_of, until
from standins.api import Client, Json, dig

# Longer than any client's heartbeat takes to lapse, unless it asks for more.
UNREACHABLE_SECONDS = 115
# The manual's bound, and what a busy machine adds to it.
ENDS_WITHIN = 90 + 20
LEASE_SECONDS = 15
NODE_LOST = 122


def witness_pool(name: str, nodes: int) -> None:
    labels: list[Json] = [
        {"name": "pod", "pod": {"image": IMAGE}},
        {"name": "isolated", "pod": {"image": IMAGE, "ownNamespace": True}},
    ]
    users = [{"kind": "Group", "name": "system:authenticated"}]
    apply(ours("Pool", name, {"users": users, "limits": {"nodes": nodes}, "labels": labels}))
    await_pools(name)


def without_admission(api: Client) -> list[str]:
    """The API server cannot reach the webhook, though the keeper reaches the API server. A job of two nodes runs on."""
    witness_pool("unreachable", 2)
    script = f"echo begun; sleep {UNREACHABLE_SECONDS + 5}; echo whole"
    run = ["kubectl-nodepool", "run", "pod", "--with", "db=pod", "--pool", "unreachable", "--as", "fay"]
    rule = ["OUTPUT", "--protocol", "tcp", "--destination", "10.244.0.0/16", "--dport", "8443", "--jump", "REJECT"]
    rule += ["--reject-with", "tcp-reset"]
    problems = []
    with subprocess.Popen(
        [*run, "--", "sh", "-c", script], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    ) as job:
        assert job.stdout
        job.stdout.readline()
        keeper = api.get(LEASE)["spec"]["holderIdentity"]
        call("iptables", "--wait", "--insert", *rule)
        try:
            time.sleep(UNREACHABLE_SECONDS)
            probe = ["kubectl", "--namespace", "unreachable", "run", "probe", "--image", IMAGE, "--dry-run=server"]
            refused = subprocess.run(probe, capture_output=True, text=True, check=False, timeout=60)
        finally:
            call("iptables", "--wait", "--delete", *rule)
        if "failed calling webhook" not in refused.stderr:
            problems.append(f"admission was not cut off: a new pod got {refused.stderr.strip()!r}")
        if api.get(LEASE)["spec"]["holderIdentity"] != keeper:
            problems.append("the keeper did not outlast the outage of admission")
        output = job.stdout.read()
    if (job.returncode, output) != (0, "whole\n"):
        problems.append(f"a healthy job was lost while admission was unreachable: exit {job.returncode}, {output!r}")
    call("kubectl", "delete", "pool", "unreachable")
    return problems


def mark_not_ready(*namespaces: str) -> None:
    """What Kubernetes' node controller does to a silent machine's pods. The lab's own waits an hour, for busy cores."""
    patch = '{"status": {"conditions": [{"type": "Ready", "status": "False"}]}}'
    for namespace in namespaces:
        for pod in call("kubectl", "--namespace", namespace, "get", "pods", "-o", "name").split():
            call("kubectl", "--namespace", namespace, "patch", pod, "--subresource", "status", "--patch", patch)


def without_kubelet(api: Client) -> list[str]:
    """The lab's one machine answers no more. A job says so, nodes whose time is over make room, and no other ends."""
    witness_pool("dead", 4)
    witness_pool("stranded", 1)

    def request(label: str, *more: str) -> str:
        return call("kubectl-nodepool", "request", label, "--pool", "dead", "--as", "hal", "-o", "name", *more)

    def pod(name: str) -> Json:
        return api.find(f"/api/v1/namespaces/dead/pods/{name}") or {}

    run = ["kubectl-nodepool", "run", "pod", "--pool", "stranded", "--as", "hal", "--reconnect-timeout", "1m", "--"]
    job = subprocess.Popen(
        [*run, "sh", "-c", "echo begun; sleep 600"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    assert job.stdout
    job.stdout.readline()
    healthy, forced = request("pod"), request("pod")
    ending = [request(label, "--ttl", f"{LEASE_SECONDS}s") for label in ("isolated", "pod")]
    problems, kubelet = [], pid_of("kubelet")
    os.killpg(kubelet, signal.SIGSTOP)
    try:
        began = time.monotonic()
        said = plugin_once("release", "--force", forced)
        if said.stdout.strip() != f"{forced} released" or pod(forced):
            problems.append(f"release --force did not end a node on a dead machine: {said.stdout} {said.stderr}")
        mark_not_ready("dead", "stranded")
        waiting = request("pod", "--count", "3", "--no-wait").split()
        until(
            "list to name the machine",
            lambda: "has yet to stop it" in call("kubectl-nodepool", "list", "--pool", "dead", "-o", "wide"),
            every=1,
        )
        until("room", lambda: not any(pod(name)["spec"].get("schedulingGates") for name in waiting), every=1)
        seconds = time.monotonic() - began - LEASE_SECONDS
        print(f"on a dead machine, nodes made room {seconds:.0f} s after their leases", flush=True)
        if seconds > ENDS_WITHIN:
            problems.append(f"{ending} held their room for {seconds:.0f} s past their leases")
        _, complaint = job.communicate(timeout=60)
        if job.returncode != NODE_LOST or "seems dead" not in complaint:
            problems.append(f"a job on a dead machine exited {job.returncode} with {complaint!r}")
    except (TimeoutError, subprocess.TimeoutExpired) as error:
        problems.append(f"with a dead machine, {error}")
    finally:
        job.kill()
        os.killpg(kubelet, signal.SIGCONT)
    if not pod(healthy) or "deletionTimestamp" in dig(pod(healthy), "metadata"):
        problems.append(f"{healthy} was ended within its lease, since its machine was silent")
    call("kubectl", "delete", "pool", "dead", "stranded")
    return problems
