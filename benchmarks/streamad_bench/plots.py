"""Results as figures."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamad_bench.results import METRIC_NAMES, Results


def means(results: Results, metrics: Sequence[str]) -> Figure:
    """A row for each method: its mean over the datasets, and the published one."""
    figure = Figure((2 + 4 * len(metrics), 1.6 + 0.3 * len(results.methods)), layout="constrained")
    panels = figure.subplots(1, len(metrics), sharey=True, squeeze=False)[0]
    for axes, metric in zip(panels, metrics, strict=True):
        _dots(axes, results, metric, None)
        axes.set_xlabel(f"mean {METRIC_NAMES[metric]}")
    return _with_legend(figure)


def by_dataset(results: Results, metric: str) -> Figure:
    """A panel for each dataset."""
    figure, panels = _panels(results.datasets, 0.8 + 0.25 * len(results.methods), sharey=True)
    for dataset, axes in panels.items():
        _dots(axes, results, metric, dataset)
    figure.suptitle(METRIC_NAMES[metric])
    return _with_legend(figure)


def curves(by_labels: Mapping[int, Results], metric: str) -> Figure:
    """A panel for each dataset, with each method's curve over the number of labels."""
    first = next(iter(by_labels.values()))
    figure, panels = _panels(first.datasets, 2.4, sharey=False)
    for dataset, axes in panels.items():
        for method in first.methods:
            values = [each.by_seed(metric, method, dataset).mean() for each in by_labels.values()]
            axes.plot(list(by_labels), values, "o-", label=method)
        axes.set_xticks(list(by_labels))
    figure.suptitle(f"{METRIC_NAMES[metric]} by the number of labelled anomalies")
    return _with_legend(figure)


def _panels(names: Sequence[str], height: float, *, sharey: bool) -> tuple[Figure, dict[str, Axes]]:
    columns = min(len(names), 4)
    rows = -(-len(names) // columns)
    figure = Figure((1.5 + 2.8 * columns, 0.8 + height * rows), layout="constrained")
    grid = figure.subplots(rows, columns, sharey=sharey, squeeze=False).ravel()
    for axes in grid[len(names) :]:
        axes.remove()
    for name, axes in zip(names, grid, strict=False):
        axes.set_title(name)
    return figure, dict(zip(names, grid, strict=False))


def _dots(axes: Axes, results: Results, metric: str, dataset: str | None) -> None:
    places = -np.arange(len(results.methods))
    values = np.array([results.by_seed(metric, method, dataset) for method in results.methods])
    spread = values.std(axis=1, ddof=1) if values.shape[1] > 1 else None
    axes.errorbar(values.mean(axis=1), places, xerr=spread, fmt="o", label="measured")
    published = np.array([results.as_published(metric, m, dataset) for m in results.methods], float)
    if not np.isnan(published).all():
        axes.plot(published, places, "x", color="black", label="published")
    axes.set_yticks(places, results.methods)
    axes.set_ylim(places[-1] - 0.5, 0.5)
    axes.locator_params(axis="x", nbins=4)
    axes.grid(alpha=0.3)


def _with_legend(figure: Figure) -> Figure:
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    return figure
