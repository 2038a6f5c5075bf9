"""A model as bert-score uses it on transformers 4: its weights' files, its token ids and its first layers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import scalar_of
from scorefleet.models.checkpoints import read_config
from scorefleet.models.device import Device
from scorefleet.models.files import ModelFiles
from scorefleet.models.pieces import Pieces, auto_tokenizer, tokenizer_settings
from scorefleet_kernels.lexical.splitters import SPACES
from scorefleet_kernels.lexical.tokens import Tokens

# bert-score puts a space before the text for two tokenizer classes. transformers 4 gives those to these model types.
_SPACED_CLASSES = ("RobertaTokenizer", "GPT2Tokenizer")
_SPACED_TYPES = ("roberta", "roberta-prelayernorm", "data2vec-text", "ibert", "gpt2", "gpt_neo", "gptj", "opt")
_NO_LIMIT = 1e9  # transformers gives a tokenizer without a limit a huge one.


class BertScoreTokenizer:
    def __init__(self, files: ModelFiles) -> None:
        config = read_config(files)
        tokenizer = auto_tokenizer(files)
        self.pieces = Pieces(files, as_python=True)
        named = tokenizer_settings(files).get("tokenizer_class") or getattr(config, "tokenizer_class", None)
        self._spaced = named.removesuffix("Fast") in _SPACED_CLASSES if named else config.model_type in _SPACED_TYPES
        positions = getattr(config, "max_position_embeddings", 0)
        if "roberta" in config.model_type or config.model_type in ("camembert", "mpnet", "longformer"):
            positions -= config.pad_token_id + 1
        limits = [limit for limit in (tokenizer.model_max_length, positions) if 0 < limit < _NO_LIMIT]
        self._limit = min(limits, default=None)
        # Each token's weight, where there is no idf.
        self.weights = np.ones(self.pieces.size, np.float32)
        self.weights[[token for token in (tokenizer.cls_token_id, tokenizer.sep_token_id) if token is not None]] = 0

    def tokens(self, texts: pa.Array) -> tuple[Tokens, np.ndarray]:
        """With whether each text had to be cut."""
        texts = pc.utf8_trim(texts, SPACES)
        if self._spaced:
            spaced = pc.binary_join_element_wise(scalar_of(""), texts, scalar_of(" "))
            texts = pc.if_else(pc.equal(texts, scalar_of("")), texts, spaced)
        return self.pieces.wrap(self.pieces.of_texts(texts), self._limit)


class BertScoreModel:
    def __init__(self, device: Device, files: ModelFiles, layer: int, precision: str) -> None:
        from scorefleet.models.hub_encoder import hub_encoder  # It imports transformers' models, which takes seconds.

        self.tokenizer = BertScoreTokenizer(files)
        self.encoder = hub_encoder(files, device.torch, device.dtype(precision), layer, self.tokenizer.pieces)
