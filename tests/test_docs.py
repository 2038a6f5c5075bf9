"""The manual's examples run. A block marked `sh` or `python` is run, and one marked `bash` needs what a test lacks."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main
import yaml

from scorefleet.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *(f"docs/{page.name}" for page in sorted(ROOT.glob("docs/*.md")))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    ("page", "language"), [(p, kind) for p in PAGES for kind in ("sh", "python") if blocks(p, kind)]
)
def test_examples(page, language, tmp_path):
    for folder in ("examples", "configs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    line = [*(["bash", "-e"] if language == "sh" else [sys.executable]), "-c", "\n".join(blocks(page, language))]
    done = subprocess.run(line, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for shown in blocks(page, "text") if language == "sh" else []:
        assert shown in done.stdout


@pytest.mark.parametrize("file", [*PAGES, *(f"configs/{file.name}" for file in sorted(ROOT.glob("configs/*")))])
def test_commands_that_are_not_run_are_at_least_understood(file):
    text = "".join(blocks(file, "bash")) if file.endswith(".md") else (ROOT / file).read_text()
    if file.endswith(".yaml"):
        assert yaml.safe_load(text)
    if file.endswith(".sh"):
        subprocess.run(["bash", "-n", ROOT / file], check=True)
    for line in re.findall(r"scorefleet ((?:score|sweep|download|prepare iu-rr) [^>\n]*)", text):
        command, words = typer.main.get_command(app), shlex.split(line)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        assert command.make_context(command.name, words).params


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]*)", (ROOT / page).read_text())
    assert [target for target in targets if not ((ROOT / page).parent / target).exists()] == []


def test_imports_point_one_way():
    layers = "cli sweep verify report api runtime storage stats presets datasets metrics models inputs".split()
    for place, layer in enumerate(layers):
        for file in [*ROOT.glob(f"engine/scorefleet/{layer}/**/*.py"), *ROOT.glob(f"engine/scorefleet/{layer}.py")]:
            assert not set(re.findall(r"from scorefleet\.(\w+)", file.read_text())) & set(layers[:place]), file
    for file in ROOT.glob("kernels/**/*.py"):
        assert not re.search(r"(from|import) (scorefleet|ray|pyarrow)\b", file.read_text()), file
