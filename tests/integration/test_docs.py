import os
import subprocess
import sys

import pytest

from tests.sandbox import REPOSITORY
from tests.support.pages import PAGES, blocks

# These pages' examples run on this machine, so they must not need root or change the system.
RUN_HERE = {"formats", "kubernetes", "launching", "secret-user-data"}
# tests/tools and tests/packages run these, in the sandbox.
RUN_IN_A_GUEST = {"ami", "quick-start", "running-a-node"}
RUN_WITH_TOOLS = ("ec2secrets canary --capa", "{ printf 'spec:\\n  amiSelectorTerms")
WITH_EXAMPLES = [page for page in PAGES if page.stem in RUN_HERE]


def test_every_page_with_shell_examples_is_run_somewhere():
    assert {page.stem for page in PAGES if blocks(page, "sh")} == RUN_HERE | RUN_IN_A_GUEST


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_shell_examples(page, aws, tmp_path):
    # tests/tools runs the examples that launch an instance, or start from another page's files.
    examples = [text for text in blocks(page, "sh") if not text.startswith(RUN_WITH_TOOLS)]
    script = f'ec2secrets() {{ "{sys.executable}" -m ec2secrets "$@"; }}\n' + "".join(examples)
    environment = {"AWS_ENDPOINT_URL": aws.url, "PYTHONPATH": str(REPOSITORY / "datasource")}
    done = subprocess.run(
        ["sh", "-ec", script], cwd=tmp_path, env={**os.environ, **environment}, capture_output=True
    )
    said = [line for line in done.stderr.splitlines() if not line.startswith(b"ec2secrets: note:")]
    assert (done.returncode, said) == (0, [])
    assert "CreateSecret" in [call.operation for call in aws.calls + aws.code_calls]
