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
from packaging.version import Version

import scorefleet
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


def commands_not_run():
    texts = {page: "".join(blocks(page, "bash")) for page in PAGES}
    texts |= {f"configs/{file.name}": file.read_text() for file in sorted(ROOT.glob("configs/*"))}
    names = "|".join(typer.main.get_command(app).commands)
    pattern = rf"\bscorefleet ((?:{names}) [^>#|\n`]*)"
    return [(file, line) for file, text in texts.items() for line in re.findall(pattern, text.replace("\\\n", ""))]


def test_the_commands_that_are_not_run_are_found():
    files = {file for file, _ in commands_not_run()}
    assert files >= {"docs/presets.md", "configs/rayjob.yaml", "configs/slurm.sh", "configs/crontab"}


@pytest.mark.parametrize(("file", "line"), commands_not_run())
def test_a_command_that_is_not_run_has_flags_metrics_and_presets_that_exist(file, line, monkeypatch):
    monkeypatch.chdir(ROOT)
    command, words = typer.main.get_command(app), shlex.split(line)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    given = command.make_context(command.name, words).params
    assert any(given.values())
    if given.get("metrics") or given.get("preset"):
        chosen = {name: given.get(name) or () for name in ("changes", "clean")}
        assert scorefleet.Scorer(given.get("metrics") or None, preset=given.get("preset"), **chosen).requests


@pytest.mark.parametrize("file", sorted(file.name for file in ROOT.glob("configs/*.sh")))
def test_scripts_are_valid_bash(file):
    assert subprocess.run(["bash", "-n", ROOT / "configs" / file]).returncode == 0


def test_kuberay_hands_out_the_token():
    """A token in `envFrom` reaches neither the init containers nor the operator."""
    cluster = yaml.safe_load((ROOT / "configs/rayjob.yaml").read_bytes())["spec"]["rayClusterSpec"]
    assert (cluster["authOptions"], Version(cluster["rayVersion"]) >= Version("2.52")) == ({"mode": "token"}, True)


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]*)", (ROOT / page).read_text())
    assert [target for target in targets if not ((ROOT / page).parent / target).exists()] == []
