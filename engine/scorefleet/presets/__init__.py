"""A YAML file for each paper's protocol, and their reader. This module stays light: `--help` imports it."""

from pathlib import Path

FOLDER = Path(__file__).parent


def names() -> list[str]:
    return sorted(file.stem for file in FOLDER.glob("*.yaml"))
