"""Engines that make their own pods. Each finds its pool full, waits, and then finishes."""

import http.client
import json
import shutil
from contextlib import closing
from pathlib import Path

from clients import HERE, PATIENCE_SECONDS, expect, site
from drive import IMAGE, call, until
from standins.api import Json

SUCCESS = 0


def ask_master(path: str, body: Json | None = None) -> Json:
    with closing(http.client.HTTPConnection("127.0.0.1", 8010, timeout=60)) as connection:
        data = json.dumps(body) if body else None
        connection.request("POST" if body else "GET", f"/api/v2/{path}", data, {"Content-Type": "application/json"})
        return dict(json.load(connection.getresponse()))


def finished_builds() -> list[Json]:
    """Those of the first request, once Buildbot has stopped trying it."""
    is_over = ask_master("buildrequests/1")["buildrequests"][0]["complete"]
    return list(ask_master("builds?order=buildid")["builds"]) if is_over else []


def buildbot(programs: Path, when_full: str) -> None:
    with site(f"buildbot-{when_full.lower()}", whenFull=when_full) as here:
        call(programs / "buildbot", "create-master", here.folder)
        shutil.copy(HERE / "buildbot_master.py", here.folder / "master.cfg")
        node = here.fill()
        with here.running(programs / "buildbot", "start", "--nodaemon", POOL_NAMESPACE=here.name):
            until("the master starts", lambda: ask_master("forceschedulers")["forceschedulers"], PATIENCE_SECONDS, 1)
            ask_master("forceschedulers/force", {"jsonrpc": "2.0", "id": 1, "method": "force", "params": {}})
            if when_full == "Queue":
                until("its pod waits", here.has_waiting_pod, every=1)
            else:
                log = here.folder / "twistd.log"
                until("it is denied", lambda: "is forbidden: exceeded quota" in log.read_text(), every=1)
            expect(not finished_builds(), "the build ended while the pool was full")
            here.release(node)
            until("the build ends", finished_builds, PATIENCE_SECONDS, 1)
            build = finished_builds()[-1]
            expect(build["results"] == SUCCESS, f"the build ended as {build}")
            log_text = json.dumps(ask_master(f"builds/{build['buildid']}/steps/where/logs/stdio/contents"))
            expect(f"ran in {here.name}" in log_text, f"the step printed {log_text}")
            here.await_empty()


def airflow(programs: Path, label: str) -> None:
    with site(f"airflow-{label or 'plain'}", whenFull="Queue") as here:
        node = here.fill()
        command = (programs / "python", HERE / "airflow_task.py", here.name, IMAGE, label)
        with here.running(*command, AIRFLOW_HOME=str(here.folder)) as task:
            until("its pod waits", lambda: here.has_waiting_pod() or task.poll() is not None, PATIENCE_SECONDS, 1)
            expect(task.poll() is None, "the task ended while the pool was full")
            here.release(node)
            expect(task.wait(PATIENCE_SECONDS) == 0, "the task failed")
            expect("sum=42" in here.output(), "the operator did not read its pod's log")
            expect("result: {'answer': 42}" in here.output(), "the operator did not fetch the result by exec")
            here.await_empty()
