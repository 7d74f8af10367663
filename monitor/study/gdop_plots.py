"""The GDOP study's plots."""

from functools import partial

import numpy as np
lazy from matplotlib.figure import Figure

from .gdop import BPNN, LITERAL, NAVWATCH, SAMPLE_COUNT, TUNED_BPNN, GdopStudy, MethodResult
from .output import PlotFunction

_PUBLISHED_BEST_SIZE = 20
_COLOURS = {LITERAL: "tab:red", BPNN: "tab:orange", NAVWATCH: "tab:blue", TUNED_BPNN: "tab:green"}


def build_plot_functions(study: GdopStudy) -> dict[str, PlotFunction]:
    plots = {"gdop-residuals": _plot_residuals, "gdop-sites": _plot_sites, "gdop-sizes": _plot_sizes}
    return {name: partial(plot, study) for name, plot in plots.items()}


def _select_plotted_results(study: GdopStudy) -> dict[str, MethodResult]:
    return {
        result.method: result
        for result in study.results
        if result.method in (NAVWATCH, TUNED_BPNN) or result.neuron_count == _PUBLISHED_BEST_SIZE
    }


def _plot_residuals(study: GdopStudy, figure: Figure) -> None:
    plotted, hours = _select_plotted_results(study), np.arange(SAMPLE_COUNT) / 60
    site_index = np.argsort(plotted[NAVWATCH].test_max_abs)[len(study.gdop) // 2]
    figure.set_figheight(9)
    top_axes, *lower_axes = figure.subplots(1 + len(plotted), sharex=True)
    top_axes.plot(hours, study.gdop[site_index], color="black", linewidth=0.8)
    lat_deg, lon_deg = study.sites_deg[site_index]
    top_axes.set(
        ylabel="Exact GDOP", title=f"Simulated day at {lat_deg:.0f}°, {lon_deg:.0f}°. The test is shaded"
    )
    for axes, result in zip(lower_axes, plotted.values(), strict=True):
        axes.plot(hours, result.residuals[site_index], color=_COLOURS[result.method], linewidth=0.8)
        axes.set(ylabel="Residual", title=f"{result.method}, {result.neuron_count} neurons")
    for axes in top_axes, *lower_axes:
        axes.axvspan(12, 24, color="0.93", zorder=0)
    lower_axes[-1].set(xlabel="Hours", xlim=(0, 24))


def _plot_sites(study: GdopStudy, figure: Figure) -> None:
    axes = figure.subplots()
    for name, result in _select_plotted_results(study).items():
        label = f"{name}, {result.neuron_count} neurons"
        axes.semilogy(study.sites_deg[:, 0], result.test_max_abs, "o", color=_COLOURS[name], label=label)
    axes.axhline(0.01, color="black", linestyle="--", linewidth=0.8, label="published MPFNN")
    axes.set(xlabel="Latitude, °", ylabel="Largest test residual", title="Each simulated site")
    axes.legend()


def _plot_sizes(study: GdopStudy, figure: Figure) -> None:
    residual_axes, cost_axes = figure.subplots(1, 2)
    for name, colour in _COLOURS.items():
        rows = [result.to_row() for result in study.results if result.method == name]
        for axes, key in (residual_axes, "test_rms"), (cost_axes, "train_ms"):
            axes.semilogy(
                [row["neurons"] for row in rows], [row[key] for row in rows], "o-", color=colour, label=name
            )
    residual_axes.set(xlabel="Hidden neurons", ylabel="Test rms residual at the median site")
    cost_axes.set(xlabel="Hidden neurons", ylabel="Training time, ms")
    residual_axes.legend()
