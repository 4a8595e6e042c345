"""The figures of docs/performance.md. `python3 -m bench --help` has the options."""

import os
from pathlib import Path

# How to run other products beside ours. They are not part of the project, and may be absent.
PEERS = Path(os.environ.get("BENCH_PEERS") or Path(__file__).resolve().parents[4] / "shared/peers")
