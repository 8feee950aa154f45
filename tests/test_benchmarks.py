"""The benchmarks are too slow to run here, and are not type-checked, so a rename could leave them behind."""

import ast
from pathlib import Path

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


def test_what_the_benchmarks_import_from_the_project_exists():
    nodes = [node for script in BENCHMARKS.rglob("*.py") for node in ast.walk(ast.parse(script.read_text()))]
    imports = {ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)}
    ours = [statement for statement in imports if statement.split()[1].startswith("ncg_")]
    assert ours
    for statement in ours:
        exec(statement, {})
