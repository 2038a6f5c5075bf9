description: Yuan et al. 2019, on references from `scorefleet prepare iu-rr`.
clean: [iu-rr]
metrics:
  - metric: nltk-bleu
    scores: {BLEU-4: nltk-bleu-4, BLEU-1: nltk-bleu-1, BLEU-2: nltk-bleu-2, BLEU-3: nltk-bleu-3}
  - metric: coco-meteor
    scores: {METEOR: coco-meteor}
  - metric: rouge:tokenize=whitespace
    scores: {ROUGE-1 recall: rouge-1-recall, ROUGE-2 recall: rouge-2-recall, ROUGE-L recall: rouge-l-recall}
  - metric: coco-rouge
    scores: {ROUGE-L: coco-rouge-l}
