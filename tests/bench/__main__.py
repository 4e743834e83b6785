"""make bench. The method is in docs/figures.md."""

import argparse
import base64
import contextlib
import math
import statistics

from tests.bench import plot
from tests.bench.arms import Arms
from tests.sandbox import REPOSITORY, samples

TARGETS = {2: 15, 20: 100}  # chunks, and how many times faster than the loop


def summary(values):
    """The median, its 95% interval (from the order of the values alone) and the quartiles."""
    ordered, count = sorted(values), len(values)
    text = f"{statistics.median(values):7.3f} s  n={count:<3}"
    if count < 10:
        return f"{text} range {ordered[0]:.3f} to {ordered[-1]:.3f}"
    rank = math.floor(count / 2 - 0.98 * math.sqrt(count))
    low, _, high = statistics.quantiles(values)
    interval = f"95% interval {ordered[rank - 1]:.3f} to {ordered[-rank]:.3f}"
    return f"{text} {interval}, quartiles {low:.3f} and {high:.3f}"


def speed(arms, chunks, pairs):
    payload = samples.kubeadm(chunks * 7000 - 4000)
    arms.store(payload)
    assert len(arms.aws.names()) == chunks
    arms.aws.backend.values.clear()
    arms.added(payload, True)  # to warm the caches
    times = {"ec2secrets": [], "floor": [], "AWS CLI loop": [], "stand-in's CPU": []}
    for number in range(pairs):
        print(f"{chunks} chunks: pair {number + 1} of {pairs}", end="\r", flush=True)
        times["ec2secrets"].append(arms.added(payload, number % 2).seconds)
        floor, server = arms.floor(payload)
        times["floor"].append(floor)
        times["stand-in's CPU"].append(server)
        if number % math.ceil(pairs / 3) == 1:
            times["AWS CLI loop"].append(arms.loop(payload))
    print(f"\n{chunks} chunks", *(f"  {arm:16}{summary(x)}" for arm, x in times.items()), sep="\n")
    medians = {arm: statistics.median(values) for arm, values in times.items()}
    ours = medians["ec2secrets"]
    print(f"  {medians['AWS CLI loop'] / ours:.0f} times faster than the loop", end="")
    print(f" (target {TARGETS[chunks]}), and {ours / medians['floor']:.1f} times the floor")
    return medians


def growth(arms, title, payload, size, pairs):
    costs = [arms.added(payload, number % 2, size) for number in range(pairs)]
    seconds, megabytes = map(statistics.median, zip(*costs))
    allowed = 40 + 6 * len(payload) / 1e6
    spread = summary([cost.seconds for cost in costs])
    print(f"  {title:24}{spread}, {megabytes:.0f} MB of {allowed:.0f} allowed", flush=True)
    return len(payload) / 1e6, seconds, megabytes


def script(size):
    return (b"#!/bin/sh\nexit\n" + base64.encodebytes(samples.noise(size * 3 // 4)))[:size]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--pairs", type=int, default=50)
    parser.add_argument("--plot", default=REPOSITORY / "docs/figures.png")
    options = parser.parse_args()
    few = max(1, options.pairs // 12)
    with contextlib.closing(Arms()) as arms:
        # Both sizes have the same noise, and at two chunks the figure is smaller.
        medians = {n: speed(arms, n, options.pairs * (3 if n == 2 else 1)) for n in TARGETS}
        print("Growth, over stock Ec2")
        points = [growth(arms, "200 chunks of 7,000", script(1_835_000), 7000, few)]
        points += [growth(arms, f"{n} MiB", script(n << 20), 49152, few) for n in (4, 8, 16)]
        half = ("text/x-shellscript", script((8 << 20) - 200))
        growth(arms, "16 MiB multipart", samples.multipart(half, half), 49152, few)
    plot.draw(options.plot, medians, points)
    print(f"The plot is in {options.plot}")


if __name__ == "__main__":
    main()
