"""Draws the README's chart from the tables in docs/performance.md."""

from dataclasses import dataclass
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[2] / "docs"

WORKLOAD_LABELS = {
    "loop none 1000": "1,000 steps, not saved",
    "fanout none 10000": "fan-out of 10,000",
    "agent none 200": "agent, 200 tool rounds",
    "loop sqlite 1000": "1,000 steps, SQLite",
    "loop postgres 1000": "1,000 steps, Postgres",
    "threads sqlite 500": "500 threads at once, SQLite",
    "threads postgres 500": "500 threads at once, Postgres",
    "chat sqlite 1000": "chat of 1,000 turns, SQLite",
    "chat postgres 1000": "chat of 1,000 turns, Postgres",
}


@dataclass
class Speedups:
    """A peer's time divided by Superstep's, for one workload. `None` means that no such peer was measured."""

    langgraph: float | None = None
    fastest_rust: float | None = None


def read_speedups() -> dict[str, Speedups]:
    """Parses the peer tables. A row with an empty first cell belongs to the workload of the row above it."""
    speedups_by_workload: dict[str, Speedups] = {}
    speedups = Speedups()
    for line in (DOCS / "performance.md").read_text().splitlines():
        match [cell.strip() for cell in line.split("|")[1:-1]]:
            case [workload, _, _, _, peer, _, _, _, speedup_cell] if speedup_cell.endswith("x"):
                if workload:
                    speedups = speedups_by_workload.setdefault(workload.strip("`"), Speedups())
                speedup = float(speedup_cell.removesuffix("x"))
                if peer.startswith("LangGraph"):
                    speedups.langgraph = speedup
                elif peer.endswith(" crate"):
                    speedups.fastest_rust = min(speedup, speedups.fastest_rust or speedup)
    return speedups_by_workload


def draw_chart(speedups_by_workload: dict[str, Speedups]) -> Figure:
    figure = Figure(figsize=(8, 4.6), layout="constrained")
    axes = figure.subplots()
    rows = [speedups_by_workload[workload] for workload in WORKLOAD_LABELS]
    series = [
        ("Python LangGraph", "#3b6ea5", -0.2, [row.langgraph for row in rows]),
        ("the best Rust peer", "#d9822b", 0.2, [row.fastest_rust for row in rows]),
    ]
    for peer, colour, offset, ratios in series:
        measured = {index + offset: ratio for index, ratio in enumerate(ratios) if ratio is not None}
        lengths = [ratio - 1 for ratio in measured.values()]
        bars = axes.barh(list(measured), lengths, height=0.38, left=1, color=colour, label=f"against {peer}")
        labels = [f"{ratio:,.0f}x" if ratio >= 10 else f"{ratio:.1f}x" for ratio in measured.values()]
        axes.bar_label(bars, labels, padding=3, fontsize=9)
    axes.set_xscale("log")
    axes.set_xlim(0.5, 4000)
    axes.set_xticks([1, 10, 100, 1000], ["1x", "10x", "100x", "1,000x"])
    axes.set_yticks(range(len(WORKLOAD_LABELS)), list(WORKLOAD_LABELS.values()))
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_title("How many times as fast Superstep is (log scale)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="center right", frameon=False)
    return figure


if __name__ == "__main__":
    # These settings and the omitted date make the SVG byte-identical for the same figures.
    with rc_context({"svg.hashsalt": "superstep", "svg.fonttype": "none"}):
        draw_chart(read_speedups()).savefig(DOCS / "images/speed.svg", metadata={"Date": None})
