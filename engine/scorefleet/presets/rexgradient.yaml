description: Gulluk et al. 2026, on ReXGradient-160K.
metrics:
  - metric: comet:model=Unbabel/wmt22-cometkiwi-da,source=reference
    scores:
      COMET: {score: comet, scale: 100}
  - metric: bertscore
    scores: {BERTScore-F1: bertscore-f1}
  - metric: nltk-bleu:tokenize=nltk,lowercase=true,smoothing=1
    scores:
      Sentence BLEU-1: {score: nltk-bleu-1, scale: 100}
  - metric: chexbert
    scores:
      CheXbert-14 F1: {score: chexbert-14-micro-f1, scale: 100}
      CheXbert-14 macro F1: {score: chexbert-14-macro-f1, scale: 100}
  - metric: radgraph
    scores:
      RadGraph-F1: {score: radgraph-partial, scale: 100}
