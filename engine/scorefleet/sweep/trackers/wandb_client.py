"""The program that talks to W&B. It reads what to log from standard input, and imports nothing of scorefleet's."""

import json
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

import wandb

# W&B drops a step below the last one. So its own step counts rows, and the checkpoint's is the charts' axis.
_AXIS = "checkpoint"
# By default it uploads all of these.
_NOTHING_BUT_SCORES: dict[str, Any] = {
    "config_paths": [],
    "console": "off",
    "disable_code": True,
    "disable_git": True,
    "disable_job_creation": True,
    "docker": "",
    "host": "",
    "label_disable": True,
    "program": "scorefleet",
    "sagemaker_disable": True,
    "save_code": False,
    "x_disable_machine_info": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}


def log_run(tracked: dict[str, Any], entity: str | None, project: str) -> None:
    settings = wandb.Settings(**_NOTHING_BUT_SCORES)
    with wandb.init(
        entity=entity, project=project, id=tracked["id"], name=tracked["name"], resume="allow", settings=settings
    ) as run:
        run.define_metric(_AXIS)
        run.define_metric("*", step_metric=_AXIS)
        for place, (step, values) in enumerate(tracked["rows"]):
            if place >= max(tracked["confirmed"], run.step):  # A resumed run knows how many rows it has.
                run.log({_AXIS: step, **values}, step=place, commit=True)
        # The summary would show what was logged last, which may be a late checkpoint.
        latest: dict[str, float] = {}
        for step, values in sorted(tracked["rows"], key=lambda row: row[0]):
            latest |= {_AXIS: step, **values}
        run.summary.update(latest)


def main() -> None:
    request = json.load(sys.stdin)
    session = wandb.setup(wandb.Settings(**_NOTHING_BUT_SCORES, silent=True))
    if session.settings.mode == "disabled":
        sys.exit("it is disabled, by WANDB_MODE or by `wandb disabled`")
    session.settings.root_dir = str(Path(session.settings.root_dir).resolve())
    # No setting keeps it from uploading a config-defaults.yaml that is in the working directory.
    with tempfile.TemporaryDirectory() as empty, chdir(empty):
        for tracked in request["runs"]:
            log_run(tracked, request["entity"], request["project"])


if __name__ == "__main__":
    main()
