"""What holds the secrets behind the stand-in for AWS."""

from __future__ import annotations

import functools
import itertools
import json
import threading

JSON = "application/x-amz-json-1.1"
_ARN = "arn:aws:secretsmanager:us-east-1:123456789012:secret:"


@functools.cache
def _moto():
    from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
    from werkzeug.test import Client

    return Client(DomainDispatcherApplication(create_backend_app)), threading.Lock()


class Moto:
    """moto, called within this process. Making one empties it."""

    def __init__(self):
        from moto.core.base_backend import BackendDict
        from moto.core.model_instances import reset_model_data

        with _moto()[1]:
            BackendDict.reset()
            reset_model_data()

    def handle(self, method, path, headers, body):
        client, lock = _moto()
        headers = {name: value for name, value in headers.items() if name.lower() != "host"}
        with lock:
            reply = client.open(path, method=method, headers=headers, data=body)
        return reply.status_code, reply.data, reply.content_type


class Memory:
    """Just the calls that a delivery needs, at almost no cost: for the benchmark and the soak."""

    def __init__(self):
        self.values = {}
        self._fields = {}
        self._serials = {}  # a name that is stored again gets a new ARN, or a new date
        self._count = itertools.count(1)

    def _arn(self, name):
        return f"{_ARN}{name}-{self._serials[name]:06d}"

    def handle(self, method, path, headers, body):
        operation, asked = headers["X-Amz-Target"].split(".")[1], json.loads(body)
        name = asked.get("Name") or asked.get("SecretId")
        if name and name.startswith(_ARN):
            name = next((each for each in list(self.values) if self._arn(each) == name), None)
        status, reply = 200, {}
        if operation in ("CreateSecret", "PutSecretValue", "PutParameter"):
            field = next(key for key in ("SecretBinary", "SecretString", "Value") if key in asked)
            self._serials[name] = next(self._count)
            self.values[name], self._fields[name] = asked[field], field
            reply = {"ARN": self._arn(name)}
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
            reply["ARN"] = self._arn(name)
        else:
            stored = {"Version": 1, "LastModifiedDate": 1.7e9 + self._serials[name]}
            reply = {"Parameter": {"Name": name, "Value": value, **stored}}
        return status, json.dumps(reply).encode(), JSON

    def _page(self, asked):
        names = sorted(name for name in self.values if name.startswith(f"{asked['Path']}/"))
        start = int(asked.get("NextToken", 0))
        end = start + 10  # the most that SSM gives
        page = [{"Name": name, "Value": self.values[name]} for name in names[start:end]]
        return {"Parameters": page, **({"NextToken": str(end)} if end < len(names) else {})}
