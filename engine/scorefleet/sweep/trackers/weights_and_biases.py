"""W&B. Its client runs in a process of its own, which is given the numbers, the names and the user's login."""

import json
import os
import subprocess
import sys
from pathlib import Path

from scorefleet.errors import ScorefleetError
from scorefleet.storage.folder import Folder
from scorefleet.sweep.trackers.ledger import LedgerTracker, TrackedRun

# These say where to log, and as whom. The others may be a trainer's, and would bring its run, notes and config.
_KEPT_VARIABLES = {
    f"WANDB_{name}"
    for name in (
        *("API_KEY", "IDENTITY_TOKEN_FILE", "CREDENTIALS_FILE", "ENTITY", "ORGANIZATION", "MODE"),
        *("BASE_URL", "HTTP_PROXY", "HTTPS_PROXY", "INSECURE_DISABLE_SSL", "HTTP_TIMEOUT", "INIT_TIMEOUT"),
        *("DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR"),
    )
}
# Without a name for the image, it would ask Kubernetes for one.
_SET_VARIABLES = {"WANDB_ERROR_REPORTING": "false", "WANDB_DOCKER": "none"}
_MOST_SECONDS_A_RUN = 300


class WeightsAndBiases(LedgerTracker):
    name = "W&B"

    def __init__(self, project: str, run_folder: Folder) -> None:
        entity, _, self._project = project.rpartition("/")
        self._entity = entity or os.environ.get("WANDB_ENTITY", "")
        super().__init__(run_folder, os.environ.get("WANDB_BASE_URL", ""), self._entity, self._project)

    def send(self, runs: list[TrackedRun]) -> None:
        request = {
            "entity": self._entity or None,
            "project": self._project,
            "runs": [{"id": run.id, "name": run.name, "rows": run.rows, "confirmed": run.confirmed} for run in runs],
        }
        variables = {
            name: value
            for name, value in os.environ.items()
            if name in _KEPT_VARIABLES or not name.startswith("WANDB_")
        }
        try:
            done = subprocess.run(
                [sys.executable, "-P", Path(__file__).with_name("wandb_client.py")],
                input=json.dumps(request),
                env=variables | _SET_VARIABLES,
                capture_output=True,
                text=True,
                timeout=_MOST_SECONDS_A_RUN * len(runs),
            )
        except subprocess.TimeoutExpired:
            raise ScorefleetError("its server did not answer in time") from None
        if done.returncode:
            raise ScorefleetError(done.stderr.strip().rpartition("\n")[2] or "its client was killed")
