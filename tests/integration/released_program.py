"""Usage: released_program.py STORE_URL METADATA_URL. It is written against 0.1.0: keep it so.

It publishes and delivers through the modules, and prints what it sees on the way.
"""

import sys
import time
from argparse import Namespace
from pathlib import Path

from ec2secrets import (
    capa,
    client,
    compose,
    delivery,
    framing,
    handover,
    headers,
    mime,
    nodeadm,
    packing,
    parts,
    pointer,
    protocol,
    report,
    retry,
    role,
    settings,
    state,
    stores,
    stub,
    transport,
)
from ec2secrets.cli import account, inputs, inspect, policy, upload


def show(*values):
    """Parts are shown whole: their repr is no part of the release."""
    print(*([*map(tuple, value)] if isinstance(value, list) else value for value in values))


store_url, metadata_url = sys.argv[1:]
report.CONSOLE, nodeadm.FOLDER = "/dev/null", Path("nodeadm.d")
options = settings.Settings(5, store_url)

Path("a.sh").write_text("#!/bin/sh\necho a\n")
Path("b.yaml").write_text("apiVersion: node.eks.aws/v1alpha1\n")
payload = inputs.payload(["a.sh", "b.yaml"])
show(mime.read(payload, "the payload"), inputs.checked([("a.sh", inputs.read("a.sh"))]))
print(framing.opened(headers.read(memoryview(payload)), memoryview(payload))[0])

stream, digest = packing.pack(payload)
target = pointer.Pointer("secretsmanager", "us-east-1", "released", 1, digest)
store = stores.STORES[target.store]
operator = account.Account(store, "us-east-1", Namespace(profile=None, endpoint_url=store_url))
with upload.stored(operator, {target.chunk_name(0): store.encode(stream)}, None, {}):
    text = stub.write(target, [parts.Part("public", parts.SCRIPT, b"#!/bin/sh\necho public\n")])
found = stub.find(text)
show(found.pointer == target, found.before, found.after, policy.for_node(target))
print([capa.is_include(part) for part in stub.stubs_among(stub.parts_of(text))])
Path("stub").write_bytes(text)
print(inspect.run(Namespace(stub="stub", policy=True)))

keys = role.Role(metadata_url).get()
wire = protocol.Protocol(store, "us-east-1", protocol.endpoint(store, "us-east-1", options))
request = wire.request(store.get_action, {"SecretId": "released-0"}, keys)
connection = transport.Transport(store_url, "A remedy", transport.trust(None))
reply = wire.parse(store.get_action, connection.send("POST", "/", *request))
print(reply["SecretBinary"] == stream, connection.silence().remedy)

caller = client.Client(target, options, metadata_url)
batch = retry.Batch(caller.get, [0])
batch.run(started=time.monotonic(), seconds=5, silence=caller.silence, notice=report.tell)
show(batch.done == {0: stream}, delivery.verified(stream, target))

instance, outcome = Path("instance"), report.Report()
instance.mkdir()
handover.protect(instance, Path("scripts"))
saved = state.State(instance, "i-0", target)
job = delivery.Delivery(target, saved, options, metadata_url, outcome)
delivered = job.payload()
nodeadm.write(delivered)
handover.rearm(instance, Path("sem"))
job.delete()
job.close()
handover.record_applied(instance)
show("delivered", delivered, outcome.fetched, outcome.deleted, saved.load() == stream)
show(mime.read(found.replaced_by(delivered), "all"), compose.user_data(delivered[:0]))
print([path.name for path in nodeadm.FOLDER.iterdir()], operator.remove(["released-0"]))
