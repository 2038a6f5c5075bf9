description: All eight columns of the ReXrank leaderboard. GREEN and CRIMSON need a GPU, or a server.
metrics:
  - metric: radcliq
    scores:
      1/RadCliQ-v1: radcliq-v1-inverse
      BLEU-2: radcliq-bleu-2
      BERTScore: radcliq-bertscore
      SembScore: radcliq-sembscore
      RadGraph: radcliq-radgraph
  - metric: ratescore
    scores:
      RaTEScore: ratescore
  - metric: green
    scores:
      GREEN: green
  - metric: crimson
    scores:
      CRIMSON: crimson
