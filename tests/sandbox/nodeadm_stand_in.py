#!/usr/bin/python3
"""A stand-in for EKS's nodeadm, for a guest under systemd: `config check` and `init`.

It keeps what decides whether a node joins: the config sources, their merging, the cache, and the
two phases. It knows no metadata address but the one in its environment.
"""

import argparse
import email
import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.request import Request, urlopen

import yaml

CLUSTER_FIELDS = ("name", "apiServerEndpoint", "certificateAuthority", "cidr")


def user_data():
    url = os.environ["AWS_EC2_METADATA_SERVICE_ENDPOINT"] + "/latest"
    token = urlopen(Request(f"{url}/api/token", method="PUT")).read()
    headers = {"X-aws-ec2-metadata-token": token}
    return urlopen(Request(f"{url}/user-data", headers=headers)).read()


def documents_in(source):
    if source == "imds://user-data":
        message = email.message_from_bytes(user_data())
        parts = message.get_payload() if message.is_multipart() else []
        configs = [part for part in parts if part.get_content_type() == "application/node.eks.aws"]
        return [part.get_payload() for part in configs]
    path = Path(source.removeprefix("file://"))
    paths = sorted(path.glob("*.yaml")) if path.is_dir() else [path]
    return [each.read_text() for each in paths]


def merged_config(sources):
    documents = [document for source in sources for document in documents_in(source)]
    if not documents:
        sys.exit("nodeadm: no config in chain")
    config = {"cluster": {}, "flags": []}
    for document in documents:
        spec = yaml.safe_load(document)["spec"]
        config["cluster"].update(spec.get("cluster", {}))
        config["flags"] += spec.get("kubelet", {}).get("flags", [])
    for field in CLUSTER_FIELDS:
        if field not in config["cluster"]:
            sys.exit(f"nodeadm: {field} is missing in cluster configuration")
    return config


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def init(config, skip, cache):
    """As in nodeadm, a cache that differs forces the config phase, and a missing one does not."""
    is_stale = cache and cache.exists() and json.loads(cache.read_text()) != config
    if skip != "config" or is_stale:
        write("/var/lib/kubelet/kubeconfig", f"server: {config['cluster']['apiServerEndpoint']}\n")
        write("/etc/eks/kubelet/environment", f"NODEADM_KUBELET_ARGS={' '.join(config['flags'])}\n")
        if cache:
            write(cache, json.dumps(config))
    if skip != "run":
        write("/run/nodeadm/init", "")
        subprocess.run(["systemctl", "restart", "kubelet"], check=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("command", nargs="+", choices=("config", "check", "init"))
    parser.add_argument("--skip", choices=("config", "run"))
    parser.add_argument("--config-source", action="append")
    parser.add_argument("--config-cache", type=Path)
    arguments = parser.parse_args()
    config = merged_config(arguments.config_source or ["imds://user-data"])
    if arguments.command == ["init"]:
        init(config, arguments.skip, arguments.config_cache)


if __name__ == "__main__":
    main()
