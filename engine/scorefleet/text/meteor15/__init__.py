"""What METEOR 1.5 knows of English: its normaliser, its stemmer, and the tables that pycocoevalcap installs."""
