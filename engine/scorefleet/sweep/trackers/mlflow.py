"""MLflow, through its plain client, which adds no user, source file or git commit to a run."""

import logging
import os
import re
from pathlib import Path
from typing import Any

from scorefleet.errors import ScorefleetError
from scorefleet.hashing import digest
from scorefleet.inputs.paths import address_of, is_url, shown_path
from scorefleet.storage.folder import Folder
from scorefleet.sweep.trackers.ledger import LedgerTracker, TrackedRun

_ID_TAG = "scorefleet_id"
_LONGEST_KEY = 250
# A key has only these characters, and must be a plain relative path.
_NOT_IN_A_KEY = re.compile(r"[^\w./ -]|(?<![^/])[./]|/$")
_READABLE = {"+": "_plus", ":": " ", ",": " ", "=": "-"}


class MLflow(LedgerTracker):
    name = "MLflow"

    def __init__(self, location: str, experiment: str, run_folder: Folder) -> None:
        self._uri = _tracking_uri(location)
        self._experiment = experiment
        super().__init__(run_folder, shown_path(self._uri), experiment)

    def send(self, runs: list[TrackedRun]) -> None:
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
        # Its own seven would hold up a pass for minutes, and the next pass tries again anyway.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
        from mlflow import MlflowClient

        logging.getLogger("mlflow").setLevel(logging.WARNING)
        try:
            client = MlflowClient(self._uri)
            found = client.get_experiment_by_name(self._experiment)
            experiment = found.experiment_id if found else client.create_experiment(self._experiment)
            for run in runs:
                _send_run(client, experiment, run)
        except Exception as error:  # Each kind of store has errors of its own, and they may spell out the URI.
            reason = re.sub(r"(?<=://)[^/@\s]*@", "", str(error)).strip().partition("\n")[0]
            raise ScorefleetError(reason or type(error).__name__) from None


def _tracking_uri(location: str) -> str:
    """A path is an SQLite file, or a folder for one."""
    if location.startswith("sqlite:///"):
        return f"sqlite:///{address_of(location.removeprefix('sqlite:///'))}"
    if is_url(location) or location == "databricks" or location.startswith("file:"):
        return location
    path = Path(address_of(location))
    return f"sqlite:///{path if path.suffix in ('.db', '.sqlite') else path / 'mlflow.db'}"


def _send_run(client: Any, experiment: str, tracked: TrackedRun) -> None:
    from mlflow.entities import Metric

    found = client.search_runs([experiment], f"tags.{_ID_TAG} = '{tracked.id}'")
    run = found[0] if found else client.create_run(experiment, tags={_ID_TAG: tracked.id}, run_name=tracked.name)
    run_id = run.info.run_id
    rows = tracked.rows[tracked.confirmed :] if found else tracked.rows  # It may have been deleted.
    values = {(key_of(tag), row.step): value for row in rows for tag, value in row.values.items()}
    keys = {key for key, _ in values} & set(run.data.metrics)
    arrived = {(key, point.step) for key in keys for point in client.get_metric_history(run_id, key)}
    metrics = [
        Metric(key, value, run.info.start_time, step)
        for (key, step), value in values.items()
        if (key, step) not in arrived
    ]
    client.log_batch(run_id, metrics, synchronous=True)
    client.set_terminated(run_id)


def key_of(tag: str) -> str:
    """MLflow refuses names such as `chrf++` and `bleu:tokenize=zh`."""
    key = _NOT_IN_A_KEY.sub(lambda found: _READABLE.get(found[0], f"_{ord(found[0]):x}"), tag)
    return key if len(key) <= _LONGEST_KEY else f"{key[: _LONGEST_KEY - 17]}-{digest(tag)[:16]}"
