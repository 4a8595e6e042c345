"""The launcher under faults and in a full pool. ZooKeeper is real, and the test plays Zuul's part."""

import json
import os
import shutil
import signal
import subprocess
import unittest
from pathlib import Path

from drive import IMAGE, REPLICAS, SYSTEM, admin, apply, await_pools, call, ours, until
from standins.api import Json
from zuul_ci.records import Records
from zuul_ci.site import ACCOUNT, ZOOKEEPER, Process, Site, certificates, nodes

CHECKOUT = Path(__file__).resolve().parents[3]
LABELS = [
    {"name": "pod", "pod": {"image": IMAGE}},
    {"name": "scratch", "namespace": {}},
    {"name": "vm", "vm": {"image": "localhost/guest:lab", "memory": "512Mi", "service": {"port": 2222}}},
]


class Protocol(unittest.TestCase):
    site: Site
    zuul: Records
    pools = 0

    @classmethod
    def setUpClass(cls) -> None:
        cls.site = Site("protocol")
        cls.addClassCleanup(cls.site.close)
        cls.zuul = Records(cls.site)

    def make_pool(self, **spec: object) -> None:
        Protocol.pools += 1
        self.pool = f"protocol-{os.getpid()}-{self.pools}"
        apply(ours("Pool", self.pool, {"users": [ACCOUNT], "labels": LABELS} | spec))
        self.addCleanup(call, "kubectl", "delete", "pool", self.pool, "--wait=false")
        await_pools(self.pool)

    def launcher(self) -> Process:
        process = self.site.launcher("--pool", self.pool)
        self.addCleanup(process.__exit__)
        return process

    def states(self) -> list[str]:
        return sorted(node["state"] for node in nodes(self.pool))

    def node_of(self, locks: Json) -> Json:
        (path,) = locks
        (node,) = (it for it in nodes(self.pool) if it["id"] == self.zuul.get(path)["external_id"])
        return node

    def nothing_is_left(self) -> None:
        until("the nodes to go", lambda: not nodes(self.pool))
        until("ZooKeeper to be empty", lambda: not any(map(self.zuul.names, ["nodes", "requests", "requests-lock"])))

    def test_a_full_pool_serves_in_zuuls_order_and_forgets_what_is_cancelled(self) -> None:
        self.make_pool(limits={"nodes": 1})
        low, second = self.zuul.ask("pod", precedence=300), self.zuul.ask("pod", relative_priority=1)
        first, cancelled = self.zuul.ask("pod"), self.zuul.ask("pod")
        self.launcher()
        job = self.zuul.accept(first)
        high = self.zuul.ask("pod", precedence=100)
        until("the queue", lambda: self.states() == ["in-use"] + ["queued"] * 4)
        until("the pool to pause", lambda: [it["paused"] for it in self.zuul.all("components/pool")] == [True])
        self.zuul.delete(cancelled)
        until("the cancelled node to go", lambda: self.states().count("queued") == 3)
        for request in (high, second, low):
            self.zuul.finish(job)
            job = self.zuul.accept(request)
        self.zuul.finish(job)
        self.nothing_is_left()

    def test_what_can_never_be_served_fails_and_the_log_says_why(self) -> None:
        self.make_pool(limits={"nodes": 1})
        launcher = self.launcher()
        for request in (
            self.zuul.ask("pod", "pod"),
            self.zuul.ask("x"),
            self.zuul.ask("pod", requestor="NodePool:min-ready"),
        ):
            self.assertEqual(self.zuul.answer(request)["state"], "failed")
            self.zuul.delete(request)
        self.assertRegex(launcher.log.read_text(), r"\(pod, pod\) failed: declined, since .*nodes")
        self.nothing_is_left()

    def test_zuuls_tenants_have_their_own_quotas(self) -> None:
        self.make_pool(delegates=[{"users": [ACCOUNT], "tenants": ["team-*"]}])
        apply(
            ours(
                "PoolQuota",
                "team-a",
                {"users": [{"kind": "Group", "name": "a"}], "pools": [self.pool], "limits": {"nodes": 1}},
            )
        )
        self.launcher()
        jobs = [self.zuul.accept(self.zuul.ask("scratch", tenant_name="team-a"))]
        over = self.zuul.ask("scratch", tenant_name="team-a")
        until("the quota to hold it", lambda: any("team-a" in (it["message"] or "") for it in nodes(self.pool)))
        jobs.append(self.zuul.accept(self.zuul.ask("scratch", tenant_name="team-b")))
        stranger = self.zuul.ask("scratch", tenant_name="other")
        self.assertEqual((self.zuul.answer(stranger)["state"], self.zuul.get(over)["state"]), ("failed", "pending"))
        self.zuul.delete(stranger)
        for job in jobs:
            self.zuul.finish(job)
        self.zuul.finish(self.zuul.accept(over))
        self.nothing_is_left()

    def test_a_dead_executors_node_and_one_that_no_executor_took_are_released(self) -> None:
        self.make_pool()
        self.launcher()
        executor, untaken = Records(self.site), self.zuul.ask("pod")
        executor.accept(self.zuul.ask("pod"))
        self.zuul.answer(untaken)
        self.assertEqual(self.states(), ["in-use"] * 2)
        executor.close()
        until("the dead executor's node to go", lambda: self.states() == ["in-use"])
        self.zuul.delete(untaken)
        self.nothing_is_left()

    def test_a_hold_ends_at_the_pools_limit(self) -> None:
        self.make_pool(lease={"maxHold": "10s"})
        self.launcher()
        self.zuul.finish(self.zuul.accept(self.zuul.ask("pod")), "hold", hold_expiration=3600, comment="look")
        until("the hold", lambda: self.states() == ["hold"])
        self.nothing_is_left()

    def test_a_vm_with_a_service_is_reached_by_it(self) -> None:
        self.make_pool()
        self.launcher()
        job = self.zuul.accept(self.zuul.ask("vm"))
        (record,) = self.zuul.all("nodes")
        self.assertEqual(f"{record['interface_ip']}:{record['connection_port']}", self.node_of(job)["address"])
        scan = ["ssh-keyscan", "-p", "2222", record["interface_ip"]]
        until("its host key", lambda: record["host_keys"][0] in call(*scan))
        self.zuul.finish(job)
        self.nothing_is_left()

    def test_replicas_that_are_killed_at_any_point_serve_each_request_once(self) -> None:
        self.make_pool()
        replicas, requests = [self.launcher(), self.launcher()], list[str]()
        job = self.zuul.accept(self.zuul.ask("pod"))

        def kill_at(words: str, victim: Process) -> None:
            seen = victim.log.read_text().count(words)

            def has_said() -> bool:
                return victim.log.read_text().count(words) > seen

            # The other replica may take all of a batch.
            while not has_said():
                requests.extend([self.zuul.ask("scratch", "pod"), self.zuul.ask("scratch")])
                until(words, lambda: has_said() or self.zuul.get(requests[-1])["state"] == "fulfilled", every=0.005)
            victim.send(signal.SIGKILL)

        for words in ("pending", "fulfilled", "pending"):
            kill_at(words, replicas.pop(0))
            replicas.append(self.launcher())
        jobs = [job, *map(self.zuul.accept, requests)]
        given = sorted(self.zuul.get(path)["external_id"] for job in jobs for path in job)
        until("only the given nodes to be left", lambda: sorted(it["id"] for it in nodes(self.pool)) == given)
        for job in jobs:
            self.zuul.finish(job)
        self.nothing_is_left()

    def test_a_launcher_whose_session_expired_ends_no_job_and_serves_again(self) -> None:
        self.make_pool(limits={"nodes": 1})
        frozen = self.launcher()
        job, waiting = self.zuul.accept(self.zuul.ask("pod")), self.zuul.ask("pod")
        until("the queue", lambda: self.states() == ["in-use", "queued"])
        frozen.send(signal.SIGSTOP)
        with self.launcher() as other:
            until("the other to take it over", lambda: "pending" in other.log.read_text())
            self.assertEqual(self.node_of(job)["state"], "in-use")
            self.zuul.finish(job)
            job = self.zuul.accept(waiting)
            frozen.send(signal.SIGCONT)
            until("a new session", lambda: frozen.log.read_text().count("serving") == 2)
        self.assertEqual(other.wait(), 0)
        last = self.zuul.ask("pod")
        until("the queue", lambda: self.states() == ["in-use", "queued"])
        self.assertEqual(self.node_of(job)["state"], "in-use")
        self.zuul.finish(job)
        self.zuul.finish(self.zuul.accept(last))
        self.nothing_is_left()

    def test_a_request_outlasts_an_outage_of_the_webhook(self) -> None:
        self.make_pool()
        scale = ["kubectl", "--namespace", SYSTEM, "scale", "deployment/nodepool-webhook"]
        with self.site.launcher("--pool", self.pool, "--reconnect-timeout=1s") as launcher:
            try:
                call(*scale, "--replicas=0")
                api = admin()
                until("the webhook to stop", lambda: not api.get(REPLICAS)["items"])
                request = self.zuul.ask("pod")
                until("a failed try", lambda: "requested: the nodepool webhook is not" in launcher.log.read_text())
            finally:
                call(*scale, "--replicas=2")
            self.zuul.finish(self.zuul.accept(request))
            self.nothing_is_left()

    def test_a_server_of_another_authority_is_refused(self) -> None:
        self.make_pool()
        certificates(self.site.folder / "other")
        with self.site.unready_launcher("--pool", self.pool, ca=self.site.folder / "other/ca.crt") as launcher:
            self.assertEqual(launcher.wait(), 1)
        self.assertIn("that --zookeeper-ca signed its certificate", launcher.log.read_text())

    def test_the_charts_replicas_serve(self) -> None:
        self.make_pool(users=[{"kind": "ServiceAccount", "name": "nodepool-zuul", "namespace": SYSTEM}])
        programs, image = Path(shutil.which("kubectl-nodepool") or "").resolve().parent, "localhost/nodepool:zuul"
        with (self.site.folder / "image.tar").open("wb") as archive:
            subprocess.run([CHECKOUT / "packaging/image", programs, image], stdout=archive, check=True)
        call("ctr", "images", "import", archive.name)
        files = {"ca.crt": "ca.crt", "tls.crt": "client.crt", "tls.key": "client.key"}
        data = {key: (self.site.tls / name).read_text() for key, name in files.items()}
        apply(
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "zk", "namespace": SYSTEM}, "stringData": data}
        )
        zuul = {"enabled": True, "zookeeper": ZOOKEEPER, "secretName": "zk", "args": [f"--pool={self.pool}"]}
        template = ["helm", "template", str(CHECKOUT / "manifests"), "--show-only=templates/zuul.yaml", "--values=-"]
        objects = call(*template, stdin=json.dumps({"image": image, "zuul": zuul}))
        call("kubectl", "apply", "-f", "-", stdin=objects)
        self.addCleanup(call, "kubectl", "delete", "--cascade=foreground", "-f", "-", stdin=objects)
        until("both replicas", lambda: len(self.zuul.all("components/pool")) == 2)
        job = self.zuul.accept(self.zuul.ask("pod"))
        self.assertEqual(self.node_of(job)["holder"], f"system:serviceaccount:{SYSTEM}:nodepool-zuul")
        self.zuul.finish(job)
        self.nothing_is_left()
