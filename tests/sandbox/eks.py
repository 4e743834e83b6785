"""A guest that resembles the EKS AMI: nodeadm's units, and stand-ins for nodeadm and kubelet."""

from __future__ import annotations

import gzip
from pathlib import Path

from . import samples

UNITS = "/etc/systemd/system"
GATE = f"{UNITS}/nodeadm-run.service.d/ec2secrets.conf"
PAYLOAD_DROP_INS = (
    f"{UNITS}/nodeadm-config.service.d/ec2secrets_payload.conf",
    f"{UNITS}/nodeadm-run.service.d/ec2secrets_payload.conf",
)
KIND = "application/node.eks.aws"
KUBELET_STARTS = "/var/lib/kubelet-starts"  # for each start, one line: the server and the flags

_IMDS = "--config-source imds://user-data"
_FOLDER = "--config-source file:///etc/eks/nodeadm.d/"
_CACHE = "--config-cache /run/eks/nodeadm/config.json"
# The commands and the ordering are the AMI's.
_CONFIG_UNIT = """[Unit]
Before=cloud-init.service
After=systemd-networkd-wait-online.service
[Service]
Type=oneshot
ExecStart=/usr/bin/nodeadm init --skip run {options}
[Install]
WantedBy=multi-user.target
"""
_RUN_UNIT = """[Unit]
Requires=nodeadm-config.service
After=nodeadm-config.service cloud-final.service
[Service]
Type=oneshot
ExecStart=/usr/bin/nodeadm init --skip config {options}
[Install]
WantedBy=multi-user.target
"""
# Debian's network stage has another name than Amazon's, and its stages run before sysinit.target
# and after multi-user.target. With their default dependencies, nodeadm's units would make cycles.
_ON_DEBIAN = "[Unit]\nDefaultDependencies=no\n"
# ifupdown, not networkd, brings this guest's network up.
_BEFORE_THE_NETWORK_STAGE = "After=networking.service\nBefore=cloud-init-network.service\n"
_KUBELET_UNIT = """[Service]
Type=oneshot
EnvironmentFile=/etc/eks/kubelet/environment
ExecStart=/usr/bin/kubelet $NODEADM_KUBELET_ARGS
"""
_KUBELET = f"""#!/bin/sh
echo "$(sed -n 's/^ *server: //p' /var/lib/kubelet/kubeconfig)" "$@" >>{KUBELET_STARTS}
"""


def install_units(machine, old=False):
    """`old` gives the units of an AMI before v20251023, which name no config source."""
    config_options = "" if old else f"{_IMDS} {_CACHE}"
    run_options = "" if old else f"{_IMDS} {_FOLDER} {_CACHE}"
    machine.write(f"{UNITS}/nodeadm-config.service", _CONFIG_UNIT.format(options=config_options))
    machine.write(f"{UNITS}/nodeadm-run.service", _RUN_UNIT.format(options=run_options))


def install_programs(machine, imds_url):
    """What the units need in order to run under systemd. The guest finds IMDS at `imds_url`."""
    stand_in = Path(__file__).with_name("nodeadm_stand_in.py")
    machine.write("/usr/bin/nodeadm", stand_in.read_text(), 0o755)
    machine.write("/usr/bin/kubelet", _KUBELET, 0o755)
    machine.write(f"{UNITS}/kubelet.service", _KUBELET_UNIT)
    machine.write(
        "/etc/systemd/system.conf.d/imds.conf",
        f"[Manager]\nDefaultEnvironment=AWS_EC2_METADATA_SERVICE_ENDPOINT={imds_url}\n",
    )
    machine.write(f"{UNITS}/nodeadm-run.service.d/debian.conf", _ON_DEBIAN)
    machine.write(
        f"{UNITS}/nodeadm-config.service.d/debian.conf", _ON_DEBIAN + _BEFORE_THE_NETWORK_STAGE
    )
    machine.run("mkdir -p /etc/eks/nodeadm.d; systemctl enable nodeadm-config nodeadm-run")


def cluster_config(name):
    """A whole NodeConfig, for the cluster at https://NAME.example."""
    return f"""---
apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  cluster:
    name: {name}
    apiServerEndpoint: https://{name}.example
    certificateAuthority: Y2E=
    cidr: 172.20.0.0/16
  featureGates:
    InstanceIdNodeName: true
""".encode()


def flag_config(flag):
    """A NodeConfig that names no cluster."""
    return f"""apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  kubelet:
    flags: ["{flag}"]
""".encode()


def capa_payload(name, command):
    """A NodeadmConfig with preNodeadmCommands and files, framed as CAPA's provider frames it.

    Its boundary is //, an empty part follows the script, and the last line has no line end.
    """
    return f"""MIME-Version: 1.0
Content-Type: multipart/mixed; boundary="//"


--//
Content-Type: text/x-shellscript; charset="us-ascii"
MIME-Version: 1.0
Content-Transfer-Encoding: 7bit
Content-Disposition: attachment; filename="commands.sh"

#!/bin/bash
{command}
--//

--//
Content-Type: {KIND}

{cluster_config(name).decode()}
--//
Content-Type: text/cloud-config
MIME-Version: 1.0
Content-Transfer-Encoding: 7bit
Content-Disposition: attachment; filename="cloud-config.yaml"

#cloud-config
write_files:
  - path: /etc/registry-token
    permissions: '0600'
    content: {samples.CANARY}
--//--""".encode()


def stub_with_public_configs(aws, payload, *configs):
    """Store a payload, and return a stub whose top-level parts include these NodeConfigs."""
    prefix, chunks = samples.store_chunks(aws, "secretsmanager", gzip.compress(payload))
    return samples.multipart(
        *((KIND, config) for config in configs),
        ("text/cloud-boothook", samples.capa_script("secretsmanager", prefix, chunks)),
        ("text/x-include-url", b"file:///etc/secret-userdata.txt\n"),
    )
