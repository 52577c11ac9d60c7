"""Drawing a plot."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.report import Plot

_MARKERS = "osD^v"


def draw(plot: Plot, folder: Path) -> None:
    figure = Figure(figsize=(7, 4), dpi=110, layout="constrained")
    axes = figure.subplots()
    for (label, points), marker in zip(plot.lines.items(), _MARKERS, strict=False):
        axes.plot(*zip(*points, strict=True), marker=marker, label=label)
    axes.set(xlabel=plot.x_label, ylabel=plot.y_label, xscale=plot.scale, yscale=plot.scale)
    if plot.scale == "log":
        axes.set_xticks(sorted({x for points in plot.lines.values() for x, _ in points}))
        axes.minorticks_off()
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:,g}")
    else:
        axes.set_ylim(bottom=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    folder.mkdir(exist_ok=True)
    figure.savefig(folder / f"{plot.name}.png")
