"""make bench. The method is in docs/internals/figures.md."""

import argparse
import base64
import contextlib
import math
import statistics

from tests.bench import plot
from tests.bench.arms import Arms, Chunks, ChunksWithTheLoader, ParameterPath, References
from tests.sandbox import REPOSITORY, samples

# Each case, how many times faster than the loop it must be, and its share of the pairs. All have
# the same noise, so the smaller figures need more pairs.
CASES = {
    "2 chunks": (Chunks(samples.kubeadm(10_000)), 15, 12),
    "20 chunks": (Chunks(samples.kubeadm(136_000)), 100, 1),
    "10 references": (References(10), 40, 2),
    "2 chunks, loader": (ChunksWithTheLoader(samples.kubeadm(10_000)), 10, 1),
}


def interval(values):
    """The median's 95% interval, from the order of the values alone. It needs ten of them."""
    ordered, count = sorted(values), len(values)
    rank = math.floor(count / 2 - 0.98 * math.sqrt(count))
    return ordered[rank - 1], ordered[-rank]


def summary(values):
    count = len(values)
    text = f"{statistics.median(values):7.3f} s  n={count:<3}"
    if count < 10:
        return f"{text} range {min(values):.3f} to {max(values):.3f}"
    low, high = interval(values)
    first, _, third = statistics.quantiles(values)
    return f"{text} 95% interval {low:.3f} to {high:.3f}, quartiles {first:.3f} and {third:.3f}"


def speed(arms, title, pairs):
    case, target, share = CASES[title]
    pairs *= share
    arms.added(case, True)  # to warm the caches
    times = {"ec2secrets": [], "floor": [], "AWS CLI loop": []}
    for number in range(pairs):
        print(f"{title}: pair {number + 1} of {pairs}", end="\r", flush=True)
        times["ec2secrets"].append(arms.added(case, number % 2).seconds)
        times["floor"].append(arms.floor(case))
        if number % math.ceil(pairs / 3) == 0:
            times["AWS CLI loop"].append(arms.loop(case))
    assert len({call.name for call in arms.aws.calls}) == int(title.split()[0])
    print(f"\n{title}", *(f"  {arm:16}{summary(x)}" for arm, x in times.items()), sep="\n")
    medians = {arm: statistics.median(values) for arm, values in times.items()}
    ours = medians["ec2secrets"]
    print(f"  {medians['AWS CLI loop'] / ours:.0f} times faster than the loop", end="")
    print(f" (target {target}), and {ours / medians['floor']:.2f} times the floor")
    if pairs >= 10:
        low, high = (end / medians["floor"] for end in interval(times["ec2secrets"]))
        print(f"  95% interval {low:.2f} to {high:.2f} times the floor")
    return medians


def path_speed(arms, pairs, ten_references):
    """A path may add 1.5 times the floor of its pages, plus the seconds that ten references add."""
    case = ParameterPath(100)
    title = f"a path of {case.count} parameters"
    arms.added(case, True)  # to warm the caches
    assert arms.ours.read("/run/ec2secrets/secrets/app.env").count("\n") == case.count
    times = {"ec2secrets": [], "floor": []}
    for number in range(pairs):
        print(f"{title}: pair {number + 1} of {pairs}", end="\r", flush=True)
        times["ec2secrets"].append(arms.added(case, number % 2).seconds)
        times["floor"].append(arms.floor_of_pages(case))
    print(f"\n{title}", *(f"  {arm:16}{summary(x)}" for arm, x in times.items()), sep="\n")
    ours, floor = map(statistics.median, times.values())
    allowed = 1.5 * floor + ten_references
    print(f"  target: 1.5 times the floor, plus {ten_references:.3f} s for 10 references", end="")
    print(f", is {allowed:.3f} s: {'met' if ours <= allowed else 'NOT met'}")


def cold_start(arms, title, pairs):
    """A new instance reads each block of its image for the first time."""
    case = CASES[title][0]
    seconds = [arms.added(case, number % 2, cold=True).seconds for number in range(pairs)]
    sizes = arms.files_beyond_stock(case).values()
    print(f"{title}, cold\n  {'ec2secrets':16}{summary(seconds)}")
    print(f"  it opens {len(sizes)} files beyond stock, of {sum(sizes) / 1e6:.1f} MB", flush=True)


def growth(arms, title, payload, size, pairs):
    case = Chunks(payload, size)
    costs = [arms.added(case, number % 2) for number in range(pairs)]
    seconds, megabytes = map(statistics.median, zip(*costs))
    allowed = 40 + 6 * len(payload) / 1e6
    spread = summary([cost.seconds for cost in costs])
    print(f"  {title:24}{spread}, {megabytes:.0f} MB of {allowed:.0f} allowed", flush=True)
    return len(payload) / 1e6, seconds, megabytes


def script(size):
    return (b"#!/bin/sh\nexit\n" + base64.encodebytes(samples.noise(size * 3 // 4)))[:size]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--pairs", type=int, default=30)
    parser.add_argument("--plot", default=REPOSITORY / "docs/internals/figures.png")
    parser.add_argument("--short", action="store_true", help="no 20 chunks, growth or plot")
    options = parser.parse_args()
    titles = [title for title in CASES if not (options.short and title == "20 chunks")]
    few = max(1, options.pairs // 12)
    with contextlib.closing(Arms()) as arms:
        medians = {title: speed(arms, title, options.pairs) for title in titles}
        path_speed(arms, 2 * options.pairs, medians["10 references"]["ec2secrets"])
        for title in ("2 chunks", "2 chunks, loader"):
            cold_start(arms, title, options.pairs)
        if options.short:
            return
        print("Growth, over stock Ec2")
        points = [growth(arms, "200 chunks of 7,000", script(1_835_000), 7000, few)]
        points += [growth(arms, f"{n} MiB", script(n << 20), 49152, few) for n in (4, 8, 16)]
        half = ("text/x-shellscript", script((8 << 20) - 200))
        growth(arms, "16 MiB multipart", samples.multipart(half, half), 49152, few)
    plot.draw(options.plot, medians, points)
    print(f"The plot is in {options.plot}")


if __name__ == "__main__":
    main()
