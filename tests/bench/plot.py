"""The picture in docs/internals/figures.md."""

import matplotlib

matplotlib.use("Agg")
from matplotlib import pyplot

COLOURS = {"AWS CLI loop": "#9aa0a6", "ec2secrets": "#1a73e8", "floor": "#34a853"}


def draw(path, speed, growth):
    """`speed` is {case: {arm: seconds}}, and `growth` a list of (MB, added s, added MB)."""
    figure, (bars, time, memory) = pyplot.subplots(1, 3, figsize=(12, 3.4), width_ratios=[2, 1, 1])
    rows = [
        (f"{case}: {arm}", arms[arm], c)
        for case, arms in speed.items()
        for arm, c in COLOURS.items()
    ]
    labels, seconds, colours = zip(*reversed(rows))
    bars.bar_label(bars.barh(labels, seconds, color=colours), fmt=" %.2f s")
    bars.set(
        xscale="log", xlim=(0.02, 200), title="Time added to the boot", xlabel="seconds, log scale"
    )
    sizes, added_seconds, added_megabytes = zip(*growth)
    time.plot(sizes, added_seconds, "o-")
    time.set(title="Time over stock Ec2", xlabel="payload, MB", ylabel="seconds")
    memory.plot(sizes, added_megabytes, "o-", label="measured")
    memory.plot(sizes, [40 + 6 * size for size in sizes], "--", color="#9aa0a6", label="allowed")
    memory.set(title="Memory over stock Ec2", xlabel="payload, MB", ylabel="peak MB")
    memory.legend(frameon=False)
    for axes in (bars, time, memory):
        axes.spines[["top", "right"]].set_visible(False)
    figure.tight_layout()
    figure.savefig(path, dpi=90)
