"""Imports point the way that WORKSPACE.md's table says."""

import ast
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "dldp_tf"
TABLE = (ROOT / "WORKSPACE.md").read_text(encoding="utf-8").partition("## Who may import whom")[2].partition("\n## ")[0]
ROWS = [names for line in TABLE.splitlines() if (names := re.findall(r"`(\w+)/`", "".join(line.split("|")[1:2])))]
LEVELS = {name: level for level, names in enumerate(ROWS) for name in names}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_table_lists_every_subpackage():
    assert set(LEVELS) == {path.parent.name for path in PACKAGE.glob("*/__init__.py")}


def test_imports_point_down():
    upward = [
        f"{path.relative_to(ROOT)} imports {name}"
        for path in PACKAGE.rglob("*.py")
        if path != PACKAGE / "__init__.py"
        for name in imported_by(path)
        if name.startswith("dldp_tf.")
        and LEVELS.get(name.split(".")[1], len(ROWS) - 1)
        < LEVELS.get(path.relative_to(PACKAGE).parts[0], len(ROWS) - 1)
    ]
    assert upward == []


def test_the_rows_below_models_and_the_binaries_load_without_tensorflow():
    light = [name for name, level in LEVELS.items() if level > LEVELS["models"]]
    paths = [path for name in ["cli", *light] for path in (PACKAGE / name).rglob("[!_]*.py")]
    imports = ", ".join(".".join(path.relative_to(ROOT).with_suffix("").parts) for path in paths)
    code = f"import sys, {imports}; print([name for name in ('tensorflow', 'keras') if name in sys.modules])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_a_search_starts_without_the_slow_libraries():
    code = "import sys, dldp_tf.cli.search; print([name for name in ('scipy', 'av', 'faiss') if name in sys.modules])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"
