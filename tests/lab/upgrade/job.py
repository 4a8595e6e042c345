"""A job of two nodes that the old plugin runs through the upgrade."""

import time

from upgrade.checks import expect, expect_equal
from upgrade.pools import MAIN, SIGNAL
from upgrade.users import User

EXIT_CODE = 7
# A keeper ends a job after this long without a heartbeat that it understands.
LAPSE_SECONDS = 100
SCRIPT = f"""
echo begun; n=0
until [ -e {SIGNAL} ]; do n=$((n + 1)); echo $n; sleep 1; done
echo "ended after $n"; echo "last words" >&2; exit {EXIT_CODE}
"""


class Job:
    def __init__(self, user: User) -> None:
        self._user = user
        ask = ["pod", "--with", "db=pod", "--pool", MAIN, "--request-id", "job"]
        self.process = user.start("run", *ask, "--", "sh", "-c", SCRIPT)
        assert self.process.stdout
        self._output = self.process.stdout
        expect_equal("the job's first line", self._output.readline(), "begun\n")
        self._nodes = self._living_nodes()
        expect_equal("the job's nodes", len(self._nodes), 2)

    def finish(self, upgraded: float) -> None:
        """Lets it end, but not before the new keeper could have taken it for dead."""
        time.sleep(max(0, upgraded + LAPSE_SECONDS + 5 - time.monotonic()))
        expect_equal("the job's exit code, before its time", self.process.poll(), None)
        expect_equal("the job's nodes", self._living_nodes(), self._nodes)
        self._user.call("exec", self._nodes[0], "--", "touch", SIGNAL)
        expect_equal("the job's exit code", self.process.wait(60), EXIT_CODE)
        *counted, last = self._output.read().splitlines()
        expect_equal("the job's output", counted, [str(n + 1) for n in range(len(counted))])
        expect_equal("the job's last line", last, f"ended after {len(counted)}")
        expect(self.process.stderr and "last words" in self.process.stderr.read(), "the job's stderr was lost")
        expect_equal("the nodes of the ended job", self._living_nodes(), [])

    def _living_nodes(self) -> list[str]:
        records = self._user.records("--request-id", "job", "--state", "in-use")
        return sorted(records, key=lambda node: int(records[node]["index"]))
