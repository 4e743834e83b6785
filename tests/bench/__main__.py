"""make bench. The method is in docs/internals/figures.md."""

import argparse
import contextlib
from statistics import median

from tests.bench import cases, commands, peers, roles, summary
from tests.bench.arms import Arms
from tests.bench.cases import Declared
from tests.sandbox import samples

MIB = 1 << 20
LARGE_CHUNK_BYTES = 49152
TWO_CHUNKS = cases.Chunks(samples.kubeadm(10_000))
THROUGH_THE_LOADER = cases.WithTheLoader(TWO_CHUNKS)
TEN_REFERENCES = cases.References(10)


class Benchmark:
    def __init__(self, arms, loops):
        self.arms = arms
        self.loops = loops  # how many times each AWS CLI loop runs

    def time(self, title, case, pairs):
        """Print the time that a case adds to a boot, beside the floor and the AWS CLI loop."""
        self.arms.pair(case, ours_first=True)  # to warm the caches
        added, floor = [], []
        for number in range(pairs):
            print(f"{title}: pair {number + 1} of {pairs}", end="\r", flush=True)
            added.append(self.arms.added_seconds_in_one_process(case, ours_first=number % 2))
            floor.append(self.arms.floor_seconds(case))
        loops = 0 if isinstance(case, cases.ParameterPath) else self.loops
        loop = [self.arms.loop(case).seconds for _ in range(loops)]

        print(f"\n{title}, in {len(self.arms.aws.calls)} calls")
        times = {"ec2secrets": added, "floor": floor, "AWS CLI loop": loop}
        times = {arm: seconds for arm, seconds in times.items() if seconds}
        for arm, seconds in times.items():
            print(f"  {arm:16}{summary.describe(seconds)}")
        print(f"  {summary.ratios(added, floor, loop)}")

    def cold(self, title, case, pairs):
        """Print what a case adds when no file of the image has been read yet."""
        added = [self.arms.added_seconds(case, number % 2, cold=True) for number in range(pairs)]
        sizes = self.arms.files_beyond_stock(case).values()
        print(f"{title}, cold\n  {'ec2secrets':16}{summary.describe(added)}")
        print(f"  it opens {len(sizes)} files beyond stock, of {sum(sizes) / 1e6:.2f} MB")

    def instructions(self, title, case, pairs):
        """Print the instructions that a case adds to a boot, beside the floor's."""
        self.arms.pair(case, ours_first=True)  # so that neither guest still has files to compile
        added = median(self.arms.added_instructions(case) for _ in range(pairs))
        floor = self.arms.floor_instructions(case)
        print(f"{title}, in millions of instructions")
        print(f"  ec2secrets {added / 1e6:.0f}, floor {floor / 1e6:.0f}: {added / floor:.2f} times")

    def refresh(self, title, case, runs):
        """Print what a refresh with no change uses, beside the AWS CLI loop."""
        usages = {
            "ec2secrets": self.arms.refresh(case, runs),
            "AWS CLI loop": [self.arms.loop(case) for _ in range(self.loops)],
        }
        print(f"A refresh of {title}, with no change")
        for arm, found in usages.items():
            if found:
                _, cpu, megabytes = map(median, zip(*found))
                print(
                    f"  {arm:16}{cpu:.2f} s of CPU, {megabytes:.0f} MB at the peak, n={len(found)}"
                )

    def memory(self, title, case, pairs):
        """Print the network stage's peak memory, beside stock Ec2's with the same user-data."""
        ours, stock = zip(*(self.arms.pair(case, number % 2) for number in range(pairs)))
        print(title)
        for arm, costs in (("ec2secrets", ours), ("stock Ec2", stock)):
            seconds, megabytes = map(median, zip(*costs))
            print(f"  {arm:16}{megabytes:.0f} MB at the peak, {seconds:.2f} s")


def large_payloads():
    yield "1.8 MB in 200 chunks", cases.Chunks(cases.script(1_835_000), 7000)
    yield "4 MiB", cases.Chunks(cases.script(4 * MIB), LARGE_CHUNK_BYTES)
    yield "16 MiB", cases.Chunks(cases.script(16 * MIB), LARGE_CHUNK_BYTES)
    multipart = cases.multipart(cases.script, 16 * MIB, parts=2)
    yield "16 MiB, multipart", cases.Chunks(multipart, LARGE_CHUNK_BYTES)


def short_lines():
    yield "16 MiB of very short lines", cases.Chunks(cases.script_of_short_lines(16 * MIB))
    one_part = cases.multipart(cases.script_of_short_lines, 16 * MIB, parts=1)
    yield "16 MiB of very short lines, in one MIME part", cases.Chunks(one_part)
    cloud_config = cases.cloud_config_of_short_lines(MIB // 8)
    yield "128 KiB of very short lines of cloud-config", cases.Chunks(cloud_config)


# For each name on the command line: what is measured, the titles and cases, and how many pairs.
# All timed cases have the same noise, so those that add less time need more pairs.
MEASUREMENTS = {
    "instructions": (Benchmark.instructions, [("2 chunks", TWO_CHUNKS)], 1),
    "instructions-references": (Benchmark.instructions, [("10 references", TEN_REFERENCES)], 1),
    "instructions-loader": (Benchmark.instructions, [("2 chunks, loader", THROUGH_THE_LOADER)], 1),
    "2-chunks": (peers.measure, [("2 chunks", TWO_CHUNKS)], 40),
    "20-chunks": (peers.measure, [("20 chunks", cases.Chunks(samples.kubeadm(136_000)))], 30),
    "declared-1": (peers.measure, [("1 secret, 1 file", Declared(1))], 30),
    "declared-10": (peers.measure, [("10 secrets, 10 files", Declared(10))], 40),
    "declared-late": (peers.measure, [("10 files, written late", Declared(10, defer=True))], 20),
    "declared-100": (peers.measure, [("100 secrets, 100 files", Declared(100))], 15),
    "declared-1000": (Benchmark.memory, [("100 secrets, 1,000 files", Declared(100, 10))], 5),
    "cli-loop": (Benchmark.time, [("2 chunks", TWO_CHUNKS), ("10 references", TEN_REFERENCES)], 30),
    "path": (Benchmark.time, [("a path of 100 parameters", cases.ParameterPath(100))], 20),
    "cold": (Benchmark.cold, [("2 chunks", TWO_CHUNKS), ("loader", THROUGH_THE_LOADER)], 30),
    "refresh": (Benchmark.refresh, [("10 references", TEN_REFERENCES)], 10),
    "refresh-role": (roles.refresh, [("10 references", TEN_REFERENCES)], 20),
    "commands": (commands.measure, [("10 files", Declared(10))], 40),
    "commands-1000": (commands.measure, [("1,000 files", Declared(100, 10))], 10),
    "memory": (Benchmark.memory, large_payloads, 1),
    "short-lines": (Benchmark.memory, short_lines, 1),
}


def measurement(text):
    """Read NAME or NAME:PAIRS."""
    name, has_pairs, pairs = text.partition(":")
    if name not in MEASUREMENTS:
        raise argparse.ArgumentTypeError(f"{name} is not one of {', '.join(MEASUREMENTS)}")
    if has_pairs and not (pairs.isdigit() and int(pairs) > 0):
        raise argparse.ArgumentTypeError(f"the pairs in {text} must be a number above 0")
    return name, int(pairs) if has_pairs else MEASUREMENTS[name][2]


def main():
    parser = argparse.ArgumentParser(prog="make bench ARGS=")
    names = f"any of {', '.join(MEASUREMENTS)}; all by default"
    parser.add_argument("chosen", nargs="*", type=measurement, metavar="NAME[:PAIRS]", help=names)
    parser.add_argument("--loops", type=int, default=3, help="runs of each AWS CLI loop")
    options = parser.parse_args()

    with contextlib.closing(Arms()) as arms:
        benchmark = Benchmark(arms, options.loops)
        for name, pairs in options.chosen or map(measurement, MEASUREMENTS):
            measure, subjects, _ = MEASUREMENTS[name]
            for title, case in subjects() if callable(subjects) else subjects:
                measure(benchmark, title, case, pairs)


if __name__ == "__main__":
    main()
