"""Installs conda-forge packages where there is no micromamba: conda_install.py PREFIX SPEC...

It runs in a virtual environment that holds py-rattler.
"""

import asyncio
import importlib
import os
import sys


async def install(prefix: str, specs: list[str]) -> None:
    rattler = importlib.import_module("rattler")
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], sys.argv[2:]))
    # The library's own threads can crash an interpreter that is shutting down.
    os._exit(0)
