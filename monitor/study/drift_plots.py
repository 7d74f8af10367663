"""Plots of the drift study: the training flights on the left, the unseen flights on the right."""

from collections.abc import Sequence
from functools import partial

lazy from matplotlib.figure import Figure

from .drift import DriftStudy
from .output import PlotFunction, Row

_CRITERION_STYLES = {"kuh": ("Kuh", "-"), "de_kruif": ("de Kruif", "--"), "suykens": ("Suykens", ":")}


def build_plot_functions(study: DriftStudy) -> dict[str, PlotFunction]:
    return {
        "drift-pca": partial(_plot_curves, study.pca_curve, "components", "PCA components"),
        "drift-pruning": partial(
            _plot_curves, study.pruning_curve, "pruned_percent", "Support vectors pruned, %"
        ),
    }


def _plot_curves(points: Sequence[Row], x_key: str, x_label: str, figure: Figure) -> None:
    curves: dict[tuple[str, str], list[Row]] = {}
    for point in points:
        curves.setdefault((point["method"], point.get("criterion", "")), []).append(point)
    grid = figure.subplots(2, 2, sharex=True, sharey="row", squeeze=False)
    for column, (prefix, title) in enumerate(
        (("", "Test units"), ("unseen_", "Flights left out of training"))
    ):
        for row, (key, y_label) in enumerate((("rmse_m", "RMSE, m"), ("mape_percent", "MAPE, %"))):
            axes = grid[row, column]
            for (method, criterion), curve in curves.items():
                name, style = _CRITERION_STYLES.get(criterion, ("", "o-"))
                axes.semilogy(
                    [point[x_key] for point in curve],
                    [point[prefix + key] for point in curve],
                    style,
                    color="C0" if method == "navwatch" else "C1",
                    label=f"{method}, {name}" if name else method,
                )
            axes.grid(alpha=0.3)
            axes.set(
                title="" if row else title, xlabel=x_label if row else "", ylabel="" if column else y_label
            )
    grid[0, 1].legend()
