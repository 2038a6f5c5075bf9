"""A language model of transformers, run on rows end to end with our attention and our cache in place of its own."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import torch

from scorefleet.errors import InputError, ScorefleetError
from scorefleet.models.device import DTYPES
from scorefleet.models.files import ModelFiles
from scorefleet_kernels.neural import torch_ops
from scorefleet_kernels.neural.cached_attention import Span, Step, attend_in_torch, attention_for
from scorefleet_kernels.neural.packed import Linear

_LAYER_TYPES = {"full_attention", "sliding_attention"}

_running: ContextVar[tuple["Decoder", Step]] = ContextVar("running")


class Decoder:
    def __init__(self, files: ModelFiles, device: torch.device, precision: str) -> None:
        self.device = device
        self._name = files.name
        self._model = _load(files, device, DTYPES[precision])
        self._config = self._model.config.get_text_config()
        self.positions: int | None = getattr(self._config, "max_position_embeddings", None)
        self.reads_prefix_in_place = False
        """Else it is quicker for each row to have a copy of the prefix's keys and values."""
        self.slot_bytes = 0

    def try_out(self) -> None:
        """One token shows what the cache holds, and that all that the model remembers passes through it."""
        self.reserve(1)
        layer_types = set(getattr(self._config, "layer_types", None) or ())
        if self._model.is_backend_compatible() and layer_types <= _LAYER_TYPES:
            self.choose([0], [Span(0, 1, 0, 0)], [0])
        if len(self._caches) != self._config.num_hidden_layers:
            raise self._unsupported()
        self.slot_bytes = sum(cache.nbytes for cache in self._caches.values())
        self.reserve(0)

    def reserve(self, slots: int) -> None:
        """Empties the cache, and makes it this large."""
        self._slots = slots
        self._caches: dict[torch.nn.Module, torch.Tensor] = {}

    def copy_prefix(self, count: int, start: int) -> None:
        for cache in self._caches.values():
            cache[:, :, start : start + count] = cache[:, :, :count]

    def choose(self, tokens: Sequence[int], spans: Sequence[Span], wanted: Sequence[int]) -> list[int]:
        """Reads the spans' tokens into the cache, and gives the likeliest token after each of the places `wanted`."""
        step = Step(spans, self.device)
        running = _running.set((self, step))
        try:
            logits = self._model(
                input_ids=torch.tensor([tokens]).to(self.device),
                position_ids=step.positions[None],
                logits_to_keep=torch.tensor(wanted or [0]).to(self.device),
                use_cache=False,
            ).logits[0]
        finally:
            _running.reset(running)
        # On a CPU, NumPy's argmax is several times as fast as torch's.
        return (logits.float().numpy() if logits.is_cpu else logits).argmax(-1).tolist()

    def _cache_with(self, layer: torch.nn.Module, keys: torch.Tensor, values: torch.Tensor, step: Step) -> torch.Tensor:
        if layer not in self._caches:
            if keys.shape != values.shape:
                raise self._unsupported()
            self._caches[layer] = values.new_empty(2, keys.shape[1], self._slots, keys.shape[3])
        return self._caches[layer].index_copy_(2, step.slots, torch.cat([keys.to(values.dtype), values]))

    def _unsupported(self) -> InputError:
        return InputError(f"{self._name} has a kind of attention that scorefleet cannot run. Serve it, and give url=.")


def _attention(
    layer: torch.nn.Module,
    queries: torch.Tensor,
    keys: torch.Tensor,
    values: torch.Tensor,
    mask: None,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    """What transformers calls in each layer. Its tensors are [1, heads, tokens, head width]."""
    decoder, step = _running.get()
    if options.get("s_aux") is not None:  # Attention sinks.
        raise decoder._unsupported()
    cache = decoder._cache_with(layer, keys, values, step)
    _, heads, _, width = queries.shape
    attend = attention_for(decoder.device, cache.dtype, heads, keys.shape[1], width)
    decoder.reads_prefix_in_place |= attend is not attend_in_torch
    by_token = queries[0].transpose(0, 1).to(cache.dtype)
    return attend(by_token, cache, step, scaling or width**-0.5, sliding_window)[None], None


class _PreparedLinear(torch.nn.Module):
    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        self._layer = torch_ops.prepared(Linear(layer.weight.detach(), layer.bias))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch_ops.linear(x, self._layer)


def _load(files: ModelFiles, device: torch.device, dtype: torch.dtype) -> Any:
    import transformers

    transformers.AttentionInterface.register("scorefleet", _attention)
    had_bars = transformers.logging.is_progress_bar_enabled()
    transformers.logging.disable_progress_bar()
    try:
        model, report = transformers.AutoModelForCausalLM.from_pretrained(
            files.folder,
            dtype=dtype,
            attn_implementation="scorefleet",
            trust_remote_code=False,
            output_loading_info=True,
        )
    except Exception as error:  # Each file format, and each kind of model, raises its own.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{files.name} cannot be loaded as a language model: {type(error).__name__}: {cause}"
        ) from None
    finally:
        if had_bars:
            transformers.logging.enable_progress_bar()
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{files.name} lacks {len(missing)} of a language model's weights, such as {missing[0]}.")
    try:
        model = model.eval().requires_grad_(False).to(device)
    except torch.OutOfMemoryError:
        fix = "Free some, use --device cpu, or serve the judge elsewhere and give url=."
        raise ScorefleetError(f"The GPU has too little free memory for {files.name}. {fix}") from None
    if device.type == "cpu":
        for parent in list(model.modules()):
            for name, child in parent.named_children():
                if type(child) is torch.nn.Linear:
                    setattr(parent, name, _PreparedLinear(child))
    return model
