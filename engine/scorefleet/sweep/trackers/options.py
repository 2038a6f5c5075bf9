"""Which trackers get the scores. Each field is a flag of `sweep` and a key of a job file."""

import re
from dataclasses import dataclass

from scorefleet.errors import InputError
from scorefleet.options import option

_WANDB_PROJECT = r"([\w.-]+/)?[^/\\#?%:]{1,128}"


@dataclass(frozen=True)
class TrackerOptions:
    tensorboard: str | None = option(None, "Also write the scores as TensorBoard events.", "DIR")
    wandb: str | None = option(None, "Also send the scores to this W&B project.", "[ENTITY/]PROJECT")
    mlflow: str | None = option(None, "Also send the scores to this MLflow server or local store.", "URI_OR_DIR")
    mlflow_experiment: str = option("scorefleet", "The experiment that --mlflow logs to.", "NAME")

    def __post_init__(self) -> None:
        if self.wandb and not re.fullmatch(_WANDB_PROJECT, self.wandb):
            raise InputError("--wandb takes PROJECT or ENTITY/PROJECT, without any of \\ # ? % : in it.")
