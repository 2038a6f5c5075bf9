"""The manual's examples run.

A page's `sh` blocks are run and then its `python` blocks, in one folder, and they must print its `text` blocks.
A block marked `bash` or `py` needs what a test lacks.
"""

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
WITH_STAND_INS = ["docs/paper.md", "docs/rewards.md", "docs/labels.md"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def offline_hub(stand_ins, tmp_path_factory):
    """The variables under which the hub names in the examples are tiny stand-ins."""
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

    from fixtures.stand_ins import BERT, add_to_hub_cache

    folder = tmp_path_factory.mktemp("policy")
    tokenizer = AutoTokenizer.from_pretrained(BERT, eos_token="[SEP]")
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), **sizes)).save_pretrained(folder)
    add_to_hub_cache(stand_ins.hub_cache(), "HuggingFaceTB/SmolLM2-135M-Instruct", folder)
    return {
        "HF_HUB_CACHE": str(stand_ins.hub_cache()),
        "HF_HUB_OFFLINE": "1",
        "HF_DATASETS_CACHE": str(folder / "data"),
    }


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh") or blocks(page, "python")])
def test_examples(page, tmp_path, request):
    for folder in ("examples", "configs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    if page in WITH_STAND_INS:
        variables |= request.getfixturevalue("offline_hub")
    printed = ""
    for language, program in (("sh", ["bash", "-e"]), ("python", [sys.executable])):
        line = [*program, "-c", "\n".join(blocks(page, language))]
        done = subprocess.run(line, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        printed += done.stdout
    for shown in blocks(page, "text"):
        assert shown in printed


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


def anchors(file):
    headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", (ROOT / page).read_text()):
        file = (ROOT / page).parent / target if target else ROOT / page
        assert file.exists(), target
        assert not anchor or anchor in anchors(file), f"{target}#{anchor}"


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in PAGES[1:] if f"]({page})" not in readme] == []


def test_the_changelog_starts_with_this_version():
    assert re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[0] == scorefleet.__version__
