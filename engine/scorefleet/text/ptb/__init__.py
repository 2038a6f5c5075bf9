"""The tokens of the COCO pipeline: those of Stanford's PTB tokeniser, lowered, less most punctuation."""
