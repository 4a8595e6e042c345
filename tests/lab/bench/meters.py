"""What the machine, the API server and the light lab's webhook say of themselves."""

import os
import re
import time
import urllib.request
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from drive import call, cpu_seconds, pid_of, until

WRITE = re.compile(r'apiserver_request_total\{.*,resource="(\w+)".*verb="(POST|PUT|PATCH|APPLY|DELETE)".* (\S+)')


def total(name: str, labels: str = "") -> float:
    """The sum of those of a metric's series whose labels include the text."""
    arguments = Path(f"/proc/{pid_of('webhook')}/cmdline").read_text().split("\0")
    address = arguments[arguments.index("--health-listen") + 1]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}/metrics") as answer:
        series = re.findall(rf"^nodepool_{name}(\{{.*\}})? (\S+)$", answer.read().decode(), re.MULTILINE)
    return sum(float(value) for its_labels, value in series if labels in its_labels)


class Mean:
    """Of what a histogram takes in from now on."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._before = self._read()

    def _read(self) -> tuple[float, float]:
        return total(f"{self._name}_sum"), total(f"{self._name}_count")

    def ms(self) -> float:
        seconds, count = self._read()
        return (seconds - self._before[0]) * 1000 / (count - self._before[1])


def writes() -> Counter[str]:
    """Anyone's, by verb and resource, but for the renewal of Leases."""
    found: Counter[str] = Counter()
    for resource, verb, count in WRITE.findall(call("kubectl", "get", "--raw", "/metrics")):
        if resource != "leases":
            found[f"{verb} {resource}"] += int(float(count))
    return found


def _cpu_seconds_of(name: str) -> float:
    """In the full mode, the process that the lab started is the parent of the one that works."""
    pid = pid_of(name)
    return sum(cpu_seconds(int(it)) for it in [str(pid), *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()])


def api_server_cpu_seconds() -> float:
    return _cpu_seconds_of("apiserver")


def machine_cpu_seconds() -> float:
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")


def spend(work: Callable[[], object]) -> dict[str, float]:
    """The seconds that work takes, and where the machine's CPU goes meanwhile. Each key continues a row's title."""

    def read() -> dict[str, float]:
        storing = api_server_cpu_seconds() + _cpu_seconds_of("etcd")
        rest = machine_cpu_seconds() - storing
        return {"": time.monotonic(), ": CPU of the API server and etcd": storing, ": all other CPU": rest}

    before = read()
    work()
    return {what: now - before[what] for what, now in read().items()}


def _await_rest(what: str, meter: Callable[[], float], window: float, most: float) -> None:
    def is_at_rest() -> bool:
        before = meter()
        time.sleep(window)
        return meter() - before < most

    until(f"{what} to be idle", is_at_rest, 600, every=0)


def await_quiet() -> None:
    _await_rest("the API server", api_server_cpu_seconds, 0.4, 0.05)


def await_idle() -> None:
    """The kubelet goes on tearing pods down after they have left the API."""
    _await_rest("the machine", machine_cpu_seconds, 2, 0.8)
