"""Markdown tables, printed as they are measured."""

from collections.abc import Mapping


def shown(value: float, unit: str = "") -> str:
    return f"{value:,.0f}{unit}" if value >= 100 else f"{value:.3g}{unit}"


def line(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def heading(*titles: str) -> None:
    print()
    line(*titles)
    print("|---" * len(titles) + "|")


class Table:
    """Our figure beside others', each with ours divided by theirs."""

    def __init__(self, title: str) -> None:
        heading(title, "nodepool", "Beside it (ratio)")

    def row(self, work: str, unit: str, ours: float, others: Mapping[str, float | None]) -> None:
        cells = [
            f"{name}: not installed" if theirs is None else f"{name} {shown(theirs, unit)} ({ours / theirs:.3g})"
            for name, theirs in others.items()
        ]
        line(work, shown(ours, unit), "; ".join(cells))
