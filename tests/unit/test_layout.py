"""The direction of imports, which docs/internals/contributing.md describes."""

import ast
import graphlib
from importlib.util import resolve_name

import pytest

from tests import size
from tests.support.sources import SOURCES, nodes

SHARED = {"errors", "files", "garbage", "limits", "paths", "report", "settings", "__version__"}
BELOW_NODE = {"declarations", "references", "stubs", "aws", "userdata"} | SHARED
ON_A_NODE = {"reporting", "finishing", "forgetting", "secretfiles", "node"}
MAY_IMPORT = {
    "DataSourceEc2": {"DataSourceEc2Secrets"},
    "DataSourceEc2Secrets": {"json_patches", "readers", "node"} | BELOW_NODE,
    "json_patches": set(),
    "readers": BELOW_NODE,
    "__init__": {"publishing"} | SHARED,
    "__main__": {"cli"},
    "cli": {"publishing", "image", "usage", *ON_A_NODE} | BELOW_NODE,
    "image": ON_A_NODE | BELOW_NODE,
    "publishing": {"usage"} | BELOW_NODE,
    "usage": BELOW_NODE,
    "loading": {"DataSourceEc2Secrets", "cli", "usage", "node"} | BELOW_NODE,
    "reporting": {"secretfiles", "node"} | BELOW_NODE,
    "finishing": {"forgetting", "secretfiles", "node"} | BELOW_NODE,
    "forgetting": {"DataSourceEc2Secrets", "node"} | BELOW_NODE,
    "secretfiles": {"node"} | BELOW_NODE,
    "node": {"secretfiles"} | BELOW_NODE,
    "declarations": {"references", "userdata"} | SHARED,
    "references": {"stubs", "aws", "userdata"} | SHARED,
    "stubs": {"aws", "userdata"} | SHARED,
    "aws": {"userdata"} | SHARED,
    "userdata": SHARED,
    **dict.fromkeys(SHARED, SHARED),
}


def imports(source):
    package = ".".join(["ec2secrets", *source.split("/")[:-1]])
    for node in nodes(source):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def importers(library):
    return [s for s in SOURCES if library in {name.split(".")[0] for name in imports(s)}]


@pytest.mark.parametrize("source", SOURCES)
def test_a_folder_imports_only_from_those_below_it(source):
    own = source.split("/")[0].removesuffix(".py")
    used = {name.split(".")[1] for name in imports(source) if name.startswith("ec2secrets.")}
    assert used - {own} - MAY_IMPORT[own] == set()


def source_of(name):
    """The file that defines a dotted name: the module of that name, or the nearest above it."""
    words = name.split(".")[1:]
    for length in range(len(words), 0, -1):
        path = "/".join(words[:length])
        for source in (f"{path}.py", f"{path}/__init__.py"):
            if source in SOURCES:
                return source
    return "__init__.py"


def circle_in(graph):
    """Return one circle, in which each file imports the next, or [] if there is none."""
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1][::-1]
    return []


def import_graph():
    """Imports count wherever they stand, even in a function or under TYPE_CHECKING."""
    return {
        source: {source_of(name) for name in imports(source) if name.startswith("ec2secrets.")}
        for source in SOURCES
    }


def test_no_imports_form_a_circle():
    graph = import_graph()
    # The package's top names the API only for type checkers, and the API reads `__version__` there.
    graph["__init__.py"].remove("publishing/api.py")
    assert " -> ".join(circle_in(graph)) == ""


def test_a_circle_through_a_function_would_be_found():
    graph = import_graph()
    graph["aws/own_signing.py"].add("aws/signing.py")  # which imports it in load_signer()
    pair = {source: graph[source] for source in ("aws/signing.py", "aws/own_signing.py")}
    assert set(circle_in(pair)) == set(pair)


def test_only_the_commands_parse_arguments():
    assert {source.split("/")[0] for source in importers("argparse")} == {"cli", "usage"}


def test_only_the_commands_print():
    printers = [s for s in SOURCES if "print" in {getattr(node, "id", "") for node in nodes(s)}]
    assert {source.split("/")[0] for source in printers} == {"cli"}


def test_the_commands_only_parse_and_print():
    """They reach the disk, programs and AWS through the other folders."""
    for library in ("botocore", "yaml", "shutil", "fcntl"):
        assert [source for source in importers(library) if source.startswith("cli/")] == []
    commands = [source for source in SOURCES if source.startswith("cli/")]
    used = {name for source in commands for name in imports(source)}
    assert {"ec2secrets.files", "subprocess"} & used == set()


def test_the_boots_folders_hold_nothing_that_writes_to_a_store():
    text = "".join(path.read_text() for path in size.boot_files())
    operations = ("CreateSecret", "PutParameter", "ListSecrets", "DescribeParameters")
    assert [operation for operation in operations if operation in text] == []
