description: RadEval 2.2.1's keys and settings, for all its metrics but the judges.
metrics:
  - metric: coco-bleu
    scores: {bleu: coco-bleu-4}
  - metric: rouge:stem=true
    scores: {rouge1: rouge-1, rouge2: rouge-2, rougeL: rouge-l}
  - metric: bertscore:model=distilbert-base-uncased,layer=5,rescale=true
    scores: {bertscore: bertscore-f1}
  - metric: bertscore:model=IAMJB/RadEvalModernBERT,layer=22
    scores: {radeval_bertscore: bertscore-f1}
  - metric: chexbert
    scores:
      f1chexbert_5_micro_f1: chexbert-5-micro-f1
      f1chexbert_all_micro_f1: chexbert-14-micro-f1
      f1chexbert_5_macro_f1: chexbert-5-macro-f1
      f1chexbert_all_macro_f1: chexbert-14-macro-f1
      f1chexbert_5_weighted_f1: chexbert-5-weighted-f1
      f1chexbert_all_weighted_f1: chexbert-14-weighted-f1
  - metric: radbert-ct
    scores:
      f1radbert_ct_accuracy: radbert-ct-accuracy
      f1radbert_ct_micro_f1: radbert-ct-micro-f1
      f1radbert_ct_macro_f1: radbert-ct-macro-f1
      f1radbert_ct_weighted_f1: radbert-ct-weighted-f1
  - metric: radgraph
    scores:
      radgraph_simple: radgraph-simple
      radgraph_partial: radgraph-partial
      radgraph_complete: radgraph-complete
  - metric: ratescore
    scores: {ratescore: ratescore}
  - metric: radcliq:idf=true,keep_spaces=true
    scores:
      radgraph_radcliq: radcliq-radgraph
      radcliq_v1: radcliq-v1-inverse
  - metric: srr-bert
    scores:
      srrbert_weighted_f1: srr-bert-weighted-f1
      srrbert_weighted_precision: srr-bert-weighted-precision
      srrbert_weighted_recall: srr-bert-weighted-recall
  - metric: temporal
    scores: {temporal_f1: temporal-f1}
