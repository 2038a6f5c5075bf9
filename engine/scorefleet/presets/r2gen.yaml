description: What most IU X-ray and MIMIC-CXR papers report, after Chen et al. 2020.
clean: [r2gen]
metrics:
  - metric: coco-bleu
    scores: {BLEU-1: coco-bleu-1, BLEU-2: coco-bleu-2, BLEU-3: coco-bleu-3, BLEU-4: coco-bleu-4}
  - metric: coco-meteor
    scores: {METEOR: coco-meteor}
  - metric: coco-rouge
    scores: {ROUGE-L: coco-rouge-l}
  - metric: cider
    scores: {CIDEr: cider}
