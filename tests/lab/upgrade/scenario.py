"""One upgrade, from an empty cluster to an empty one."""

import subprocess
import time
from contextlib import ExitStack
from functools import partial

from drive import admin
from upgrade import access, commands, leftovers, pools, progress, traffic
from upgrade.census import Census, is_fleeting, life
from upgrade.checks import Steps, expect_equal, for_each
from upgrade.fill import OWN_POD, Filler
from upgrade.job import Job
from upgrade.nodes import PODS, Node, in_state, within
from upgrade.releases import WAYS, Release, await_in_charge, let_released_start_guests
from upgrade.users import HOLDER, User

# Two cores carry few running clusters, so the ways share out the states that need one.
CLUSTER_STATES = {"install": ("in-use", "building"), "helm": ("hold", "ready")}


class Scenario:
    def __init__(self, way: str, old: Release, new: Release) -> None:
        self.way, self.old, self.new = way, old, new
        self.steps = Steps(way)
        self.api = admin()
        self.filler = Filler(self.api, old.plugin)
        self.nodes = self.filler.nodes
        self.cleanup = ExitStack()

    def run(self) -> None:
        with self.cleanup:
            self.fill()
            self.use_new_plugin_early()
            self.upgrade()
            self.check_nothing_is_lost()
            self.check_work_goes_on()
            self.empty()

    def fill(self) -> None:
        with self.steps.must("the old release installs"):
            let_released_start_guests()
            WAYS[self.way](self.old)
            await_in_charge(self.api, self.old)
        with self.steps.must("it fills with nodes and a job"):
            pools.store(self._kinds("ready"))
            self.filler.begin({state: self._kinds(state) for state in ("in-use", "hold")})
            self.blocker = self.filler.occupy_full_pool()
            self.waiting = self._ending(progress.start_waiting(User(HOLDER, self.old.plugin)))
            self.filler.queue()
            self.filler.kill()
            self.job = Job(User(HOLDER, self.old.plugin))
            self._ending(self.job.process)
            self.filler.hold()
            self.filler.await_warm(self._kinds("ready"))
            self.filler.await_states()
        with self.steps.must("their holders leave marks and take kubeconfigs"):
            self.entered = in_state(self.nodes, "in-use", "hold")
            for_each(lambda node: access.mark(node, self._old_holder(node)), self.entered)
            self.kubeconfigs = {node: self._old_holder(node).kubeconfig(node.id) for node in self.entered}

    def use_new_plugin_early(self) -> None:
        with self.steps.check("the new plugin works with the old server"):
            commands.check_all(self.new.plugin)
        with self.steps.check("it lets the right people into the old nodes"):
            for_each(partial(access.check_doors, plugin=self.new.plugin), self.entered)

    def upgrade(self) -> None:
        with self.steps.must("some nodes fail to start, and some are released"):
            self.filler.add_fleeting()
            self.filler.await_states()
        self.stored, self.own_pods = pools.read(self.api), self._own_pods()
        self.before = {it: Census.take(self.api, it.plugin, self.nodes) for it in (self.old, self.new)}
        (held,) = (node for node in in_state(self.nodes, "hold") if node.kind == "pod")
        self.admissions = traffic.Traffic(traffic.admissions(self.api, in_state(self.nodes, "in-use")[0]), 0.02)
        self.entries = traffic.Traffic(traffic.entries(held, self.old.plugin, self.kubeconfigs[held]), 0.2)
        self.cleanup.callback(self.admissions.stop)
        self.cleanup.callback(self.entries.stop)
        with self.steps.must("it upgrades"):
            WAYS[self.way](self.new)
            await_in_charge(self.api, self.new)
        self.upgraded = time.monotonic()

    def check_nothing_is_lost(self) -> None:
        with self.steps.check(f"all {len(self.nodes)} nodes are as they were, to both plugins"):
            self._check_kept(self.nodes)
        with self.steps.check("the pools and the quota read back whole"):
            pools.check_whole(self.api, self.stored)
        with self.steps.check("the old kubeconfigs work"):
            for_each(lambda node: access.check_kubeconfig(node, self.kubeconfigs[node]), self.entered)
        for name, release in (("old", self.old), ("new", self.new)):
            with self.steps.check(f"holders and guests enter with the {name} plugin, and nobody else"):
                for_each(partial(access.check_doors, plugin=release.plugin), self.entered)
        self.admissions.stop()
        self.entries.stop()
        with self.steps.check("no admission failed"):
            self.admissions.check(fewest_rounds=10)
        with self.steps.check("nobody was locked out meanwhile"):
            self.entries.check(fewest_rounds=3)
        with self.steps.check("a restricted pool's next pod has a workspace, and its stock is renewed"):
            commands.check_renewal(self.old.plugin)
        with self.steps.check("the old plugin works with the new server"):
            commands.check_all(self.old.plugin)
        with self.steps.check("the new keeper has ended nothing since"):
            self._check_kept([node for node in self.nodes if not is_fleeting(node)])
            expect_equal("users' own pods", self._own_pods(), self.own_pods)

    def check_work_goes_on(self) -> None:
        building = [node for node in in_state(self.nodes, "building") if node.kind in self._kinds("building")]
        with self.steps.check("launches resume"):
            progress.resume_launches(self.api, self.new.plugin, building)
        with self.steps.check("the queue is served once there is room"):
            progress.check_queue(self.api, self.new.plugin, self.blocker, self.waiting, in_state(self.nodes, "queued"))
        with self.steps.check("the old warm nodes are handed over"):
            asker = self.new if self.way == "install" else self.old
            for_each(partial(progress.check_hand_over, plugin=asker.plugin), in_state(self.nodes, "ready"))
        with self.steps.check("the nodes that were building become usable"):
            progress.check_launched(self.new.plugin, building)
        with self.steps.check("the job ends with its own exit code and all of its output"):
            self.job.finish(self.upgraded)
        with self.steps.check("nodes in use, on hold or kept for their logs are still there"):
            lasting = in_state(self.nodes, "in-use", "hold", "failed")
            self._check_kept([node for node in lasting if not is_fleeting(node) and node != self.blocker])

    def empty(self) -> None:
        with self.steps.check("release leaves nothing"):
            leftovers.release_everything(self.api, self.new.plugin)
            leftovers.check_none(self.api)
            for_each(lambda node: access.check_revoked(node, self.kubeconfigs[node]), self.entered)

    def _kinds(self, state: str) -> list[str]:
        return [kind for kind in pools.KINDS if kind != "cluster" or state in CLUSTER_STATES[self.way]]

    def _old_holder(self, node: Node) -> User:
        return User(node.holder, self.old.plugin)

    def _own_pods(self) -> list[object]:
        return [life(self.api.get(f"{within(pool, PODS)}/{OWN_POD}")) for pool in (pools.MAIN, pools.FULL)]

    def _check_kept(self, nodes: list[Node]) -> None:
        for release, before in self.before.items():
            before.check_kept(Census.take(self.api, release.plugin, nodes), nodes)

    def _ending(self, process: subprocess.Popen[str]) -> subprocess.Popen[str]:
        """Sees to it that the process does not outlive the run."""
        self.cleanup.callback(process.kill)
        return process
