"""Usage: copy_package.py FOLDER. Make FOLDER hold the files that standard input gives as JSON.

Ansible's copy takes most of a second for each file, and would leave an older version's modules
behind, where they would be imported in place of this one's.
"""

import json
import os
import sys
from pathlib import Path

os.umask(0o022)
folder = Path(sys.argv[1])
wanted = {folder / name: text.encode() for name, text in json.load(sys.stdin).items()}

for path in list(folder.rglob("*.py")):
    if path not in wanted:
        path.unlink()
        print("removed", path)

for path, content in wanted.items():
    if not path.exists() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        print("wrote", path)
