"""A boot on each kind of image, beside scripts that do the same job with curl and with boto3."""

from pathlib import Path
from statistics import median

from tests.bench import cases, summary
from tests.sandbox import samples

_TIMED = "start=$(date +%s%N); {} || exit; echo $(($(date +%s%N) - start))"
_PEERS = {
    "a curl each": "sh /root/peer_curl.sh {job}-each {imds} {names}",
    "curl --parallel": "sh /root/peer_curl.sh {job}-one {imds} {names}",
    "boto3": "AWS_EC2_METADATA_SERVICE_ENDPOINT={imds}/ python3 /root/peer_boto3.py {job} {names}",
}


def measure(benchmark, title, case, rounds):
    """Print each arm's time, and how many times as fast as each peer ec2secrets is."""
    arms = benchmark.arms
    for name in ("peer_curl.sh", "peer_boto3.py"):
        arms.tools.write(f"/root/{name}", Path(__file__).with_name(name).read_text())
    _round(arms, case)  # to warm the caches
    times = [_round(arms, case) for _ in range(rounds)]

    print(title)
    medians = {arm: median(each[arm] for each in times) for arm in times[0]}
    for arm in medians:
        print(f"  {arm:24}{summary.describe([each[arm] for each in times])}")
    for ours in [arm for arm in medians if arm not in _PEERS]:
        ratios = [f"{peer} {medians[peer] / medians[ours]:.2f}" for peer in _PEERS]
        print(f"  {ours}, times as fast as: {', '.join(ratios)}")


def _round(arms, case):
    """Ours is what is added to the init stages, plus the late step. A peer is timed by itself."""

    def seconds_as_commands(machine, user_data):
        return arms.stages(machine, user_data, cold=False).seconds

    times = {}
    for how, timed in (("", seconds_as_commands), (", one process", arms.seconds_in_one_process)):
        with_the_datasource = _boot(arms, timed, case)
        stock = timed(arms.stock, case.plain)
        through_the_loader = _boot(arms, timed, cases.WithTheLoader(case))
        times[f"image{how}"] = with_the_datasource - stock
        times[f"loader{how}"] = through_the_loader - stock
    return times | {peer: _peer(arms, command, case) for peer, command in _PEERS.items()}


def _boot(arms, timed, case):
    with arms.delivering(case) as (machine, user_data):
        seconds = timed(machine, user_data)
    _check_files(machine, case)
    return seconds


def _peer(arms, command, case):
    machine = arms.tools
    job = "files" if case.paths else "payload"
    machine.run("rm -rf /etc/app; mkdir /etc/app")
    with arms.stored(case):
        names = sorted(arms.aws.names(), key=lambda name: (len(name), name))  # 9 before 10
        command = command.format(job=job, imds=arms.cloud.imds.url, names=" ".join(names))
        nanoseconds = int(machine.run(_TIMED.format(command)).stdout)
    _check_files(machine, case)
    if job == "payload":
        assert machine.path("/etc/app/payload").read_bytes() == case.plain
    return nanoseconds / 1e9


def _check_files(machine, case):
    for name in case.paths:
        path = machine.path(name)
        assert (path.read_text(), path.stat().st_mode & 0o777) == (samples.VALUE, 0o400)
