"""A Lightning validation on two spawned CPU ranks. It reads rows.json, and each rank writes what it computed."""

import json
from functools import partial
from pathlib import Path

import lightning
from torch import distributed
from torch.utils.data import DataLoader

import scorefleet

# torch's own meeting point would listen on every interface.
distributed.init_process_group = partial(distributed.init_process_group, init_method=Path("store").resolve().as_uri())


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.by_id = scorefleet.Accumulator(["bleu", "cider"])
        self.unpadded = scorefleet.Accumulator("bleu")
        self.rows_seen = 0

    def validation_step(self, batch):
        self.rows_seen += len(batch["index"])
        self.by_id.update(batch["prediction"], batch["reference"], ids=batch["index"])
        if self.rows_seen < 19:
            self.unpadded.update(batch["prediction"], batch["reference"])

    def on_validation_epoch_end(self):
        result = self.by_id.compute()
        self.log_dict(dict(result))
        found = {"rows_seen": self.rows_seen, "by_id": result.records, "unpadded": self.unpadded.compute().records}

        uneven = scorefleet.Accumulator("bleu")
        if self.global_rank == 0:
            uneven.update(["a b c d"], ["a b c d"])
        found["from_one_rank"] = round(uneven.compute()["bleu"])
        if self.global_rank == 1:
            uneven.update(["肺部清晰"], ["肺部清晰"])
        try:
            uneven.compute()
        except scorefleet.ScorefleetError as error:
            found["failure"] = type(error).__name__
        Path(f"rank-{self.global_rank}.json").write_text(json.dumps(found))


if __name__ == "__main__":
    pairs = zip(*json.loads(Path("rows.json").read_text()), strict=True)
    rows = [{"index": row, "prediction": ours, "reference": theirs} for row, (ours, theirs) in enumerate(pairs)]
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp_spawn", **quiet)
    (logged,) = trainer.validate(Module(), DataLoader(rows, batch_size=6), verbose=False)
    assert set(logged) == {"bleu", "cider"}
