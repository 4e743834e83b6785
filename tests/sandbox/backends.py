"""What holds the secrets behind the stand-in for AWS."""

from __future__ import annotations

import collections
import functools
import gc
import itertools
import json
import threading
import uuid

JSON = "application/x-amz-json-1.1"
_ARN = "arn:aws:secretsmanager:us-east-1:123456789012:secret:"
_ASSUMED_ROLE = (  # the stand-in fills in the empty keys
    b"<AssumeRoleResponse><Credentials><AccessKeyId>ASIAASSUMED</AccessKeyId>"
    b"<SecretAccessKey></SecretAccessKey><SessionToken></SessionToken>"
    b"</Credentials></AssumeRoleResponse>"
)


@functools.cache
def _moto():
    # moto makes a great many objects that live for ever. Keep the garbage collector off them.
    gc.disable()
    import moto.ssm.models  # noqa: F401
    from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
    from werkzeug.test import Client

    gc.freeze()
    gc.enable()
    return Client(DomainDispatcherApplication(create_backend_app)), threading.Lock()


class Moto:
    """moto, called within this process. Making one empties it."""

    def __init__(self):
        _, lock = _moto()
        from moto.core.base_backend import BackendDict
        from moto.core.model_instances import reset_model_data

        with lock:
            BackendDict.reset()
            reset_model_data()

    def handle(self, method, path, headers, body):
        client, lock = _moto()
        headers = {name: value for name, value in headers.items() if name.lower() != "host"}
        with lock:
            reply = client.open(path, method=method, headers=headers, data=body)
        answer = reply.data
        if reply.status_code == 200 and b'"VersionIdsToStages"' in answer:
            answer = _without_unlabelled_versions(answer)
        return reply.status_code, answer, reply.content_type


def _without_unlabelled_versions(answer):
    """Unlike moto, AWS describes and lists only those versions of a secret that have a label."""
    fields = json.loads(answer)
    for secret in fields.get("SecretList", [fields]):
        for key in {"VersionIdsToStages", "SecretVersionsToStages"} & secret.keys():
            secret[key] = {version: labels for version, labels in secret[key].items() if labels}
    return json.dumps(fields).encode()


class Memory:
    """Just the calls that a delivery needs, at almost no cost: for the benchmark and the soak."""

    def __init__(self):
        self.values = {}
        self._fields = {}
        self._serials = {}  # a name that is stored again gets a new ARN, or a new date
        self._count = itertools.count(1)
        self._versions = collections.Counter()  # how often each name was written since its creation

    def _arn(self, name):
        return f"{_ARN}{name}-{self._serials[name]:06d}"

    def _version_id(self, name):
        return str(uuid.UUID(int=self._serials[name] << 32 | self._versions[name]))

    def _parameter(self, name, value):
        return {
            "Name": name,
            "Value": value,
            "Version": self._versions[name],
            "LastModifiedDate": 1.7e9 + self._serials[name],
        }

    def handle(self, method, path, headers, body):
        if b"Action=AssumeRole" in body.split(b"&"):
            return 200, _ASSUMED_ROLE, "text/xml"
        operation, asked = headers["X-Amz-Target"].split(".")[1], json.loads(body)
        name = asked.get("Name") or asked.get("SecretId")
        if name and name.startswith(_ARN):
            name = next((each for each in list(self.values) if self._arn(each) == name), None)
        status, reply = 200, {}
        if operation in ("CreateSecret", "PutSecretValue", "PutParameter"):
            field = next(key for key in ("SecretBinary", "SecretString", "Value") if key in asked)
            self._serials[name] = next(self._count)
            self._versions[name] = self._versions[name] + 1 if name in self.values else 1
            self.values[name], self._fields[name] = asked[field], field
            reply = {"ARN": self._arn(name), "VersionId": self._version_id(name)}
            if operation == "PutParameter":
                reply["Version"] = self._versions[name]
        elif operation in ("ListSecrets", "DescribeParameters"):
            mine = [
                {"Name": n} for n in list(self.values) if (n[0] == "/") == (operation[0] == "D")
            ]
            reply = {"SecretList": mine, "Parameters": mine}
        elif operation == "GetParametersByPath":
            reply = self._page(asked)
        elif operation == "DeleteSecret":
            self.values.pop(name, None)
        elif (value := self.values.get(name)) is None:
            code = "ResourceNotFoundException" if "Secret" in operation else "ParameterNotFound"
            status, reply = 400, {"__type": code}
        elif operation == "DeleteParameter":
            self.values.pop(name, None)
        elif operation == "GetSecretValue":
            reply = {"Name": name, self._fields[name]: value, "CreatedDate": 1.7e9}
            reply |= {"ARN": self._arn(name), "VersionId": self._version_id(name)}
        else:
            reply = {"Parameter": self._parameter(name, value)}
        return status, json.dumps(reply).encode(), JSON

    def _page(self, asked):
        names = sorted(name for name in self.values if name.startswith(f"{asked['Path']}/"))
        start = int(asked.get("NextToken", 0))
        end = start + 10  # the most that SSM gives
        page = [self._parameter(name, self.values[name]) for name in names[start:end]]
        return {"Parameters": page, **({"NextToken": str(end)} if end < len(names) else {})}
