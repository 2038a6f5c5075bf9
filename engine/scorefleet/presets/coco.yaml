description: The COCO caption pipeline of Chen et al. 2015, with its PTB tokens and without SPICE.
metrics:
  - metric: coco-bleu:tokenize=ptb
    scores: {BLEU-1: coco-bleu-1, BLEU-2: coco-bleu-2, BLEU-3: coco-bleu-3, BLEU-4: coco-bleu-4}
  - metric: coco-meteor:tokenize=ptb
    scores: {METEOR: coco-meteor}
  - metric: coco-rouge:tokenize=ptb
    scores: {ROUGE-L: coco-rouge-l}
  - metric: cider:tokenize=ptb
    scores: {CIDEr: cider}
