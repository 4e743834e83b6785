"""python -m tests.loader_text: make loading/loader.txt, the loader as it travels in user-data.

The result is committed, because Terraform reads it and cannot run Python. tests/unit/test_loader.py
checks that it is current.
"""

import ast
import builtins
import io
import re
import string
import tokenize
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "datasource/ec2secrets/loading"
SOURCES = ("../aws/own_signing.py", "part_handler.py")
COMMITTED = FOLDER / "loader.txt"
# cloud-init looks the first four up by name, and the user-data assigns CODE.
PUBLIC_NAMES = {"handler_version", "frequency", "list_types", "handle_part", "CODE"}
# For each kind of node that names a variable or a function, the field that holds the name.
NAME_FIELDS = {
    ast.Name: "id",
    ast.arg: "arg",
    ast.FunctionDef: "name",
    ast.ClassDef: "name",
    ast.ExceptHandler: "name",
}


def text():
    return with_fewer_lines(without_spare_spaces(ast.unparse(with_short_names(program()))))


def program():
    """Return the SOURCES as one module, with only what Python needs to run."""
    source = "".join((FOLDER / name).read_text() for name in SOURCES)
    statements = _WithoutProse().visit(ast.parse(source)).body
    imports = [each for each in statements if isinstance(each, ast.Import)]
    modules = sorted({alias.name for each in imports for alias in each.names})
    one_import = ast.Import([ast.alias(name) for name in modules])
    others = [each for each in statements if each not in imports]
    return ast.fix_missing_locations(ast.Module([one_import, *others], []))


class _WithoutProse(ast.NodeTransformer):
    """Remove docstrings, annotations, and the imports that the joined module does not need."""

    def visit_Expr(self, node):
        return None if isinstance(node.value, ast.Constant) else node

    def visit_AnnAssign(self, node):
        return None if node.target.id == "CODE" else ast.Assign([node.target], node.value)

    def visit_arg(self, node):
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node):
        node.returns = None
        return self.generic_visit(node)

    def visit_ClassDef(self, node):
        self.generic_visit(node)
        node.body = node.body or [ast.Pass()]
        return node

    def visit_ImportFrom(self, node):
        return None if node.module in ("__future__", "typing", "aws.own_signing") else node


def with_short_names(module):
    """Give each name that the module defines one letter. Two functions' own names may share one."""
    imported = {node.name for node in ast.walk(module) if isinstance(node, ast.alias)}
    shadowing = _defined_in(module) & {*imported, *dir(builtins)} - {"_"}
    assert not shadowing, f"rename {shadowing}, which would be renamed everywhere"

    shared = dict(zip(sorted(global_names(module)), reversed(string.ascii_letters)))
    for statement in module.body:
        nodes = [node for node in ast.walk(statement) if _name(node)]
        taken = {shared.get(_name(node)) for node in nodes}
        free = [letter for letter in string.ascii_letters if letter not in taken]
        short_names = shared | dict(zip(sorted(_defined_in(statement) - shared.keys()), free))
        for node in nodes:
            setattr(node, NAME_FIELDS[type(node)], short_names.get(_name(node), _name(node)))
    return module


def global_names(module):
    """Return the names of the module's own functions, classes and variables."""
    names = set()
    for statement in module.body:
        names |= {_name(statement)} if _name(statement) else _defined_in(statement)
    return names - PUBLIC_NAMES


def _defined_in(tree):
    nodes = [node for node in ast.walk(tree) if _name(node) and not _is_read(node)]
    return set(map(_name, nodes)) - PUBLIC_NAMES


def _name(node):
    return getattr(node, NAME_FIELDS[type(node)]) if type(node) in NAME_FIELDS else None


def _is_read(node):
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)


def without_spare_spaces(source):
    """Indent by one space, and drop blank lines and the spaces beside punctuation."""
    lines = []
    for line in filter(None, source.splitlines()):
        statement = line.lstrip()
        depth = (len(line) - len(statement)) // 4
        lines.append(" " * depth + _squeezed(statement) + "\n")
    return "".join(lines)


def with_fewer_lines(source):
    """Join simple statements with semicolons, and put a block of them on the line that opens it."""
    simple = r"\S(?:.*[^:\n])?"  # a statement that opens no block
    neighbours = re.compile(rf"(?m)^( +)({simple})\n\1({simple})$")
    while neighbours.search(source):
        source = neighbours.sub(r"\1\2;\3", source)
    return re.sub(rf"(?m)^( *)(\S.*:)\n\1 ({simple})$(?!\n\1 )", r"\1\2\3", source)


def _squeezed(statement):
    tokens = list(tokenize.generate_tokens(io.StringIO(statement).readline))
    for left, right in reversed(list(zip(tokens, tokens[1:]))):
        start, end = left.end[1], right.start[1]
        if tokenize.OP in (left.type, right.type) and statement[start:end] == " ":
            statement = statement[:start] + statement[end:]
    return statement


if __name__ == "__main__":
    print(f"{COMMITTED}: {COMMITTED.write_text(text()):,} bytes")
