description: The columns of the ReXrank leaderboard that CXR-Report-Metric computes.
metrics:
  - metric: radcliq
    scores:
      1/RadCliQ-v1: radcliq-v1-inverse
      BLEU-2: radcliq-bleu-2
      BERTScore: radcliq-bertscore
      SembScore: radcliq-sembscore
      RadGraph: radcliq-radgraph
