"""Assertions, and the running of named steps."""

import subprocess
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Finished = subprocess.CompletedProcess[str]
# The plugin's exit code.
DENIED = 123


def expect(holds: object, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)


def expect_equal(what: str, found: object, wanted: object) -> None:
    expect(found == wanted, f"{what}: {found!r} instead of {wanted!r}")


def expect_denied(what: str, done: Finished, reason: str) -> None:
    is_denied = done.returncode == DENIED and reason in done.stderr
    expect(is_denied, f"{what} was not denied for {reason!r}: exit {done.returncode}, {done.stderr.strip()}")


def for_each(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Works on several at once, since most of the time goes on waiting."""
    with ThreadPoolExecutor(6) as workers:
        return list(workers.map(work, items))


@dataclass
class Steps:
    way: str
    failed: list[str] = field(default_factory=list)

    @contextmanager
    def must(self, name: str) -> Iterator[None]:
        """A step without which the later ones mean nothing."""
        start, verdict = time.monotonic(), "FAILED"
        try:
            yield
            verdict = "ok"
        finally:
            print(f"{self.way}: {name} ... {verdict} ({time.monotonic() - start:.0f} s)", flush=True)

    @contextmanager
    def check(self, name: str) -> Iterator[None]:
        """A step after whose failure the run goes on."""
        try:
            with self.must(name):
                yield
        except Exception:
            traceback.print_exc()
            self.failed.append(name)
