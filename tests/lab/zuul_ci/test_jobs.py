"""Real Zuul's jobs on our nodes."""

import base64
import json
import signal
import time
import unittest

from drive import apply, await_pools, call, ours, until
from standins.api import Json
from zuul_ci.records import Records
from zuul_ci.site import ACCOUNT, PROGRAMS, PYTHON_IMAGE, Site, nodes
from zuul_ci.zuul import PATIENCE, Zuul

POOL = "jobs"


class Jobs(unittest.TestCase):
    site: Site
    zuul: Zuul
    records: Records

    @classmethod
    def setUpClass(cls) -> None:
        cls.site = Site("jobs")
        cls.addClassCleanup(cls.site.close)
        call("ctr", "images", "import", PROGRAMS / "python.tar")
        cls.zuul, cls.records = Zuul(cls.site), Records(cls.site)
        vm = {"image": "localhost/guest:lab", "memory": "512Mi", "authorizedKeys": [cls.zuul.public_key]}
        labels = [
            {"name": "warm", "minReady": 1, "pod": {"image": PYTHON_IMAGE}},
            {"name": "cold", "pod": {"image": PYTHON_IMAGE}},
            {"name": "isolated", "pod": {"image": PYTHON_IMAGE, "ownNamespace": True}},
            {"name": "scratch", "namespace": {}},
            {"name": "vm", "vm": vm},
        ]
        apply(ours("Pool", POOL, {"users": [ACCOUNT], "labels": labels}))
        await_pools(POOL)

    def setUp(self) -> None:
        self.launch()

    def launch(self) -> None:
        self.launcher = self.site.launcher("--pool", POOL, "--hold-for", "user:ann")
        self.addCleanup(self.launcher.__exit__)

    def tearDown(self) -> None:
        until("the nodes to go", lambda: not nodes(POOL))
        until("their records to go", lambda: all(it["provider"] == "theirs" for it in self.records.all("nodes")))

    def passes(self, item: Json, *jobs: str) -> str:
        results, log = self.zuul.results(item), self.zuul.log(item)
        self.assertEqual(results, dict.fromkeys(jobs, "SUCCESS"), log)
        return log

    def running(self) -> tuple[Json, str]:
        """A job in the middle of its command, whose output so far has reached the log, and its node."""
        item = self.zuul.start("waiting")
        until(
            "the job's first line",
            lambda: "| main of kubectl-nodepool-jobs is warm-" in self.zuul.log(item),
            PATIENCE,
            1,
        )
        (node,) = nodes(POOL)
        return item, node["id"]

    def test_a_warm_pod_runs_a_job(self) -> None:
        warm = ["kubectl-nodepool", "list", "--pool", POOL, "--state", "ready", "-o", "name"]
        until("a warm pod", lambda: call(*warm))
        node = call(*warm)
        self.assertIn(f"main of kubectl-nodepool-jobs is {node}", self.passes(self.zuul.start("pod"), "pod"))
        self.assertIn({"name": "scratch"}, self.zuul.api("labels"))

    def test_a_mixed_nodeset_has_each_node_in_its_place(self) -> None:
        log = self.passes(self.zuul.start("mixed"), "mixed")
        hosts = dict(
            line.split("| ")[-1].split(" of kubectl-nodepool-jobs is ")
            for line in log.splitlines()
            if "-jobs is " in line
        )
        self.assertEqual(
            {name: host.split("-")[0] for name, host in hosts.items()},
            {"first": "cold", "second": "cold", "alone": "isolated"},
        )
        self.assertNotEqual(hosts["first"], hosts["second"])
        self.assertIn("configmap/made-by-the-job created", log)

    def test_a_vm_runs_a_job(self) -> None:
        self.assertIn("| init is systemd", self.passes(self.zuul.start("vm"), "vm"))

    def test_a_paused_parent_keeps_its_node_while_its_child_runs(self) -> None:
        item = self.zuul.start("paused")
        until("both nodes", lambda: [it["state"] for it in self.records.all("nodes")] == ["in-use"] * 2, PATIENCE, 0.5)
        self.assertEqual({node["tags"]["job_name"] for node in nodes(POOL)}, {"parent", "child"})
        self.passes(item, "parent", "child")

    def test_an_autohold_is_a_hold_until_it_is_deleted(self) -> None:
        hold = {
            "job": "failing",
            "reason": "why?",
            "count": 1,
            "node_hold_expiration": 3600,
            "change": None,
            "ref": None,
        }
        self.zuul.api("project/config/autohold", hold)
        self.assertEqual(self.zuul.results(self.zuul.start("failing")), {"failing": "FAILURE"})
        until("the hold", lambda: "is on hold" in self.launcher.log.read_text())
        (node,) = nodes(POOL)
        self.assertEqual(
            (node["state"], node["message"]), ("hold", "Zuul's autohold of lab localhost/config failing .*: why?")
        )
        as_ann = ["kubectl", "--as", "ann", "--namespace", POOL]
        self.assertEqual(call(*as_ann, "exec", node["id"], "--", "cat", "/tmp/evidence"), "clue")
        (held,) = self.zuul.api("autohold")
        self.zuul.api(f"autohold/{held['id']}", method="DELETE")

    def test_a_cancelled_job_gives_up_its_node(self) -> None:
        item, _ = self.running()
        self.zuul.api("project/config/dequeue", item)
        self.assertEqual(self.zuul.results(item), {"waiting": "ABORTED"})

    def test_a_job_outlives_its_launcher(self) -> None:
        item, node = self.running()
        (record,) = self.records.all("nodes")
        claims = json.loads(base64.urlsafe_b64decode(record["connection_port"]["token"].split(".")[1] + "=="))
        self.assertGreater(claims["exp"] - time.time(), 23 * 3600)
        self.launcher.send(signal.SIGKILL)
        # The next launcher sweeps as it starts, and is killed too.
        self.launch()
        self.records.finish(self.records.accept(self.records.ask("scratch")))
        self.launcher.send(signal.SIGKILL)
        pod = json.loads(call("kubectl", "--namespace", POOL, "get", "pod", node, "-o", "json"))
        self.assertNotIn("nodepool.dev/heartbeat", pod["metadata"]["annotations"])
        call("kubectl", "--namespace", POOL, "exec", node, "--", "touch", "/tmp/go")
        self.passes(item, "waiting")
        self.assertIn(node, [it["id"] for it in nodes(POOL)])
        self.launch()

    def test_with_nodepool_beside_it_each_serves_its_own_labels(self) -> None:
        with self.site.nodepool("kubernetes", [{"name": "theirs", "min-ready": 1}], PYTHON_IMAGE):
            until(
                "Nodepool's warm pod", lambda: [it["state"] for it in self.records.all("nodes")] == ["ready"], PATIENCE
            )
            item = self.zuul.start("beside")
            results, log = self.zuul.results(item), self.zuul.log(item)
        self.assertEqual(results, {"pod": "SUCCESS", "theirs": "SUCCESS", "nobodys": "NODE_FAILURE"}, log)
        self.assertIn("main of kubectl-nodepool-jobs is warm-", log)
        self.assertIn("main of theirs is theirs", log)
