# A preset to copy: scorefleet score predictions.csv -r references.csv --preset configs/preset.yaml
description: Findings and impression, in lower case.

# Defaults for the options that say how files are read. The command line overrides them.
read:
  section: both

# Done to predictions and references, in this order. docs/cleaning.md lists the steps.
clean: [lowercase, collapse-spaces]

# The first label is the primary score, which the report ranks by.
metrics:
  - metric: rouge:stem=true
    scores:
      ROUGE-L: {score: rouge-l, scale: 100}
      ROUGE-1: {score: rouge-1, scale: 100}
  - metric: bleu
    scores: {BLEU: bleu}
  - chrf:word_order=2
