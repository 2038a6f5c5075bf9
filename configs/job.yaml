# For `scorefleet run`, from any folder: paths are relative to this file. docs/jobs.md has every key.
out: run
preset: r2gen  # Or, or as well: metrics: [bleu, chexbert]
test_sets:
  val: {references: val.parquet, predictions: "outputs/*/val.jsonl"}
  test: {references: test.parquet, predictions: "outputs/*/test.jsonl"}
best: {test_set: val, score: BLEU-4}

# clean: [reasoning]
# ray: head:6379
# report: {baseline: step-100, group: patient}
# tensorboard: board
# wandb: my-lab/reports
# mlflow: sqlite:///mlflow.db
