"""A stand-in for EC2's metadata service, version 2 only."""

from __future__ import annotations

import json
import time

from .server import Server

ACCESS_KEY = "ASIASANDBOXROLEKEY00"
SECRET_KEY = "sandbox-secret-key-canary-5c1d0e"
SESSION_TOKEN = "sandbox-session-token-canary-9b7a42"
SSH_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGhlcmUgaXMgbm8gcHJpdmF0ZSBoYWxmIG9mIGl0 sandbox"
HOSTNAME = "ip-192-0-2-10"
_TOKEN = "sandbox-imds-token"


class Imds:
    def __init__(self, host="127.0.0.1", mac="06:00:00:00:00:01"):
        self.user_data = b""
        self.instance_id = "i-0123456789abcdef0"
        self.region = "us-east-1"
        self.mac = mac
        self.access_key = ACCESS_KEY
        self.role_delay = 0.0  # seconds from the first request for credentials until there are some
        self.role_requests: list[float] = []
        self.fault = lambda path: None  # it may return an HTTP status, or "reset" for no answer
        self._server = Server(self._answer, host)
        self.url, self.close = self._server.url, self._server.close

    def _tree(self):
        zone = f"{self.region}a"
        identity = {"instanceId": self.instance_id, "region": self.region, "availabilityZone": zone}
        interface = {
            "device-number": "0",
            "mac": self.mac,
            "local-ipv4s": "192.0.2.10",
            "subnet-ipv4-cidr-block": "192.0.2.0/24",
            "vpc-id": "vpc-0123",
        }
        keys = {"AccessKeyId": self.access_key, "SecretAccessKey": SECRET_KEY}
        keys |= {"Token": SESSION_TOKEN, "Expiration": "2100-01-01T00:00:00Z"}
        role = json.dumps({"Code": "Success", **keys})
        return {
            "user-data": self.user_data or None,
            "dynamic": {"instance-identity": {"document": json.dumps(identity)}},
            "meta-data": {
                "instance-id": self.instance_id,
                "ami-launch-index": "0",
                "hostname": f"{HOSTNAME}.ec2.internal",
                "local-hostname": f"{HOSTNAME}.ec2.internal",
                "local-ipv4": "192.0.2.10",
                "mac": self.mac,
                "placement": {"availability-zone": zone, "region": self.region},
                "public-keys": {"0": {"openssh-key": SSH_KEY}},
                "network": {"interfaces": {"macs": {self.mac: interface}}},
                "iam": {"security-credentials": {"node": role}},
            },
        }

    def _answer(self, request):
        if status := self.fault(request.path):
            request.close_connection = status == "reset"
            return None if status == "reset" else request.reply(status)
        if (request.command, request.path) == ("PUT", "/latest/api/token"):
            return request.reply(200, _TOKEN.encode())
        if request.headers.get("X-aws-ec2-metadata-token") != _TOKEN:
            return request.reply(401)
        steps = request.path.strip("/").split("/")[1:]
        if "security-credentials" in steps:
            self.role_requests.append(time.monotonic())
            if self.role_requests[-1] - self.role_requests[0] < self.role_delay:
                return request.reply(404)
        node = self._tree()
        for step in steps:
            node = node.get(step) if isinstance(node, dict) else None
        if steps[-1:] == ["public-keys"]:
            node = "0=sandbox"
        elif isinstance(node, dict):
            node = "\n".join(name + "/" * isinstance(child, dict) for name, child in node.items())
        if node is None:
            return request.reply(404)
        return request.reply(200, node if isinstance(node, bytes) else node.encode())
