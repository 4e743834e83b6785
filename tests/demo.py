"""make demo: a CAPA stub under stock cloud-init and under ec2secrets, and then a reference."""

import json
import re
import textwrap

from tests.sandbox import samples
from tests.sandbox.cloud import Cloud
from tests.sandbox.machine import Machine

REFERENCE = b"""#cloud-boothook
#!/bin/sh
# ec2secrets-file datadog secret=prod/datadog key=api_key
install -m 400 /run/ec2secrets/secrets/datadog /run/datadog.key
"""


def show(title, *lines):
    print(f"\n==> {title}")
    print(textwrap.indent("\n".join(lines).strip("\n") or "(nothing)", "    "), flush=True)


def boot(cloud, title, **options):
    print(f"\n{'=' * 80}\nBooting Debian trixie's cloud-init, {title} ...", flush=True)
    machine = Machine(cloud, **options)
    try:
        result = machine.boot()
        stages = re.findall(r"running '([\w:-]+)'", result.output)
        show("Stages that ran, so any restart would show", ", ".join(stages))
        show("What ec2secrets said on the console", *result.said)
        listing = "stat -c '%A %U %6s %n' /etc/kubernetes/pki/* /run/kubeadm/* 2>/dev/null"
        show("Files that the payload wrote", machine.run(listing, check=False).stdout)
        show("Each run of the join command", joined := machine.read(samples.JOINED))
        errors = json.loads(machine.read("/var/lib/cloud/data/status.json"))["v1"]["init"]["errors"]
        show("cloud-init status", f"status: {result.status}", *errors)
        if result.report:
            show("ec2secrets status", machine.run("python3 -m ec2secrets status").stdout)
        show("Secrets afterwards", *cloud.aws.names())
        return result.status, joined.count("\n"), len(stages), len(cloud.aws.names())
    finally:
        machine.close()


def reference(cloud):
    """Returns what the script saw on each boot."""
    cloud.imds.user_data = REFERENCE
    print(f"\n{'=' * 80}\nAn existing secret, by reference")
    show("The public user-data", REFERENCE.decode())
    machine = Machine(cloud)
    try:
        for value, step in [("first-key", "First boot"), ("second-key", "Rotated, and rebooted")]:
            cloud.aws.put_text("secretsmanager", "prod/datadog", json.dumps({"api_key": value}))
            said = machine.boot().said
            show(f"{step}: the console, and the file", *said, machine.read("/run/datadog.key"))
            yield machine.read("/run/datadog.key")
        show("ec2secrets status", machine.run("python3 -m ec2secrets status").stdout)
    finally:
        machine.close()


def main():
    cloud = Cloud()
    cloud.imds.user_data = stub = samples.capa(cloud.aws)
    show("The public stub: CAPA's format, around a stand-in for its script", stub.decode())
    show("Secrets before: a kubeadm payload, gzipped and cut as CAPA does", *cloud.aws.names())
    stock = boot(cloud, "stock", install=False)
    ours = boot(cloud, "with ec2secrets")
    print(f"\n{'=' * 80}\n{'':12}status  joins  stages  secrets left")
    for name, row in (("stock", stock), ("ec2secrets", ours)):
        print("{:12}{:8}{:<7}{:<8}{}".format(name, *row))
    if ours != ("done", 1, 4, 0):
        raise SystemExit("The payload was not delivered.")
    if list(reference(cloud)) != ["first-key", "second-key"]:
        raise SystemExit("The script did not get each value of the secret.")


if __name__ == "__main__":
    main()
