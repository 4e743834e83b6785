"""Runs in the guest: a path's pages, in turn, on one bare HTTPS connection. Prints the seconds."""

import http.client
import json
import ssl
import sys
import time

HEADERS = {
    "X-Amz-Target": "AmazonSSM.GetParametersByPath",
    "Authorization": "Credential=FLOOR/0/us-east-1/",
}
asked = {"Path": sys.argv[1], "Recursive": True, "WithDecryption": True, "MaxResults": 10}

started = time.perf_counter()
context = ssl.create_default_context()
connection = http.client.HTTPSConnection("ssm.us-east-1.amazonaws.com", context=context)
while True:
    connection.request("POST", "/", json.dumps(asked).encode(), HEADERS)
    reply = connection.getresponse()
    assert reply.status == 200
    asked["NextToken"] = json.load(reply).get("NextToken")
    if not asked["NextToken"]:
        break
print(time.perf_counter() - started)
