"""POSTs over TLS and HTTP/1.1 to a port on loopback, from `wrk`."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from drive import call
from standins.api import Json

SCRIPT = """
wrk.method, wrk.body = "POST", [==[%s]==]
wrk.headers["Content-Type"], wrk.headers["Authorization"] = "application/json", %s
function done(summary, latency)
  local failed = summary.errors
  print(summary.requests, summary.duration, latency:percentile(50), latency:percentile(99),
    failed.connect + failed.read + failed.write + failed.status + failed.timeout)
end
"""


@dataclass
class Load:
    count: int
    per_second: float
    p50_ms: float
    p99_ms: float


def post(url: str, body: Json, connections: int, seconds: int, token: str = "") -> Load:
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder) / "post.lua"
        script.write_text(SCRIPT % (json.dumps(body, separators=(",", ":")), f'"Bearer {token}"' if token else "nil"))
        report = call("wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", "-s", script, url)
    count, microseconds, p50, p99, failed = map(int, report.splitlines()[-1].split())
    if failed or not count:
        raise RuntimeError(f"some requests failed:\n{report}")
    return Load(count, count * 1e6 / microseconds, p50 / 1000, p99 / 1000)
