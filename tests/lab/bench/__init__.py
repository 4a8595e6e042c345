"""The figures of docs/performance.md. `python3 -m bench --help` has the options."""

from pathlib import Path

# Other products to measure beside. They are not part of the project, and may be absent.
PEERS = Path(__file__).resolve().parents[4] / "shared/peers"
