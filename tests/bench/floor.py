"""Runs in the guest: the same calls on bare concurrent HTTPS connections. Prints the seconds."""

import http.client
import json
import ssl
import sys
import threading
import time

operations, names, statuses = sys.argv[1].split(","), sys.argv[2:], []
all_fetched = threading.Barrier(len(names))


def call(name):
    connection = http.client.HTTPSConnection(
        "secretsmanager.us-east-1.amazonaws.com", context=context
    )
    for operation in operations:
        headers = {
            "X-Amz-Target": f"secretsmanager.{operation}",
            "Authorization": "Credential=FLOOR/0/us-east-1/",
        }
        connection.request("POST", "/", json.dumps({"SecretId": name}).encode(), headers)
        reply = connection.getresponse()
        reply.read()
        statuses.append(reply.status)
        all_fetched.wait(30)


started = time.perf_counter()
context = ssl.create_default_context()
threads = [threading.Thread(target=call, args=[name]) for name in names]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
print(time.perf_counter() - started)
assert statuses == [200] * len(operations) * len(names)
