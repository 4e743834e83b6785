"""Print, as JSON, what the Python API returns and raises. It is written against 0.2.0: keep it so.

The store must refuse to delete stuck-0 and half-0, and to create half-1.
"""

import dataclasses
import json
import pickle
import random

import ec2secrets

# A release may word these otherwise, or narrow a policy. A stub has a random digest.
FREE_TEXT = {"cause", "remedy", "notes", "warnings", "where", "iam_policy", "user_data"}
METHODS = {"chunk_name": [1], "fields": [], "line": []}  # with the arguments to call them with
SCRIPT = "#!/bin/sh\necho a\n"
USER_DATA = f"""MIME-Version: 1.0
Content-Type: multipart/mixed; boundary="b"

--b
Content-Type: text/x-shellscript

#!/bin/sh
# ec2secrets-file a secret=prod/app key="api key" stage=AWSPENDING
# ec2secrets-file b parameter=arn:aws:ssm:eu-west-1:123456789012:parameter/prod/b
--b
Content-Type: text/cloud-boothook

#cloud-boothook
#!/bin/sh
# ec2secrets-stub {{"chunks":2,"keep":true,"kms_key":"alias/k","prefix":"/p","region":"us-east-1",\
"sha256":"{"0" * 64}","store":"ssm","version":2}}
--b--
"""


def describe(value):
    if isinstance(value, Exception) or dataclasses.is_dataclass(value):
        return attributes(value)
    if isinstance(value, tuple):
        return attributes(value) if hasattr(value, "_fields") else [*map(describe, value)]
    if isinstance(value, dict):
        return {key: describe(member) for key, member in value.items()}
    return value


def attributes(value):
    found = {}
    for name in dir(value):
        if name.startswith("_") or name == "args":
            continue
        member = getattr(value, name)
        if name in METHODS:
            found[name] = member(*METHODS[name])
        elif name in FREE_TEXT:
            found[name] = "text" if isinstance(member, str) else type(member).__name__
        elif not callable(member):
            found[name] = describe(member)
    return found


def raised(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except ec2secrets.Failure as failure:
        return failure
    raise SystemExit(f"{function.__name__} raised nothing")


steps = []
options = {"region": "eu-west-1", "progress": lambda *step: steps.append(step)}
published = ec2secrets.publish([SCRIPT], store="ssm", prefix="api", tags={"a": "b"}, **options)
inspection = ec2secrets.inspect(USER_DATA, region="us-east-1")
assert isinstance(published, ec2secrets.Published)
assert isinstance(inspection, ec2secrets.Inspection)

two_chunks = f"{SCRIPT}# {random.Random(0).randbytes(60000).hex()}\n"
stuck = ec2secrets.publish(SCRIPT.encode(), prefix="stuck", base64=True)
left = raised(ec2secrets.delete, stuck.user_data)
seen = {
    "published": published,
    "policy's version": json.loads(published.iam_policy)["Version"],
    "deleted": ec2secrets.delete(published.user_data, progress=options["progress"]),
    "progress": steps,
    "inspection": inspection,
    "inspection with no stub": ec2secrets.inspect(SCRIPT),
    "failure": raised(ec2secrets.publish, ""),
    "class of what delete left": type(left).__name__,
    "left by delete": left,
    "left by delete, from another process": pickle.loads(pickle.dumps(left)),
    "left by publish": raised(ec2secrets.publish, two_chunks, prefix="half"),
}
print(json.dumps(describe(seen)))
