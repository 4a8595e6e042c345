"""Mixed requests under faults, judged from the watch history alone. `python3 -m chaos --help` has the options."""
