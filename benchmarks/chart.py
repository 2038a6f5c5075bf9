"""Each case's ratio to its fastest peer, worst first."""

from matplotlib.figure import Figure


def draw(records, path):
    worst = {}
    for record in sorted((record for record in records if record.peer), key=lambda record: record.ratio):
        worst.setdefault(record.case, record)
    figure = Figure((11, 1 + 0.22 * len(worst)), layout="constrained")
    axes, ratios = figure.subplots(), [record.ratio for record in worst.values()]
    labels = [f"{record.case} ({record.peer})" for record in worst.values()]
    bars = axes.barh(labels, ratios, color=["#3b7dd8" if ratio >= 1 else "#d8553b" for ratio in ratios], log=True)
    axes.bar_label(bars, [f"{ratio:.3g}x" for ratio in ratios], padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xlabel="times as fast as the fastest peer", ylim=(len(worst) - 0.4, -0.6))
    axes.tick_params(labelsize=8)
    figure.savefig(path, dpi=100)
