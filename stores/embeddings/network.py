"""Finding, loading and running an ONNX model. Everything here blocks."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tokenizers

from frameweave.frames import InputError

from .prefixes import Prefixes

TOKEN_LIMIT = 512
BATCH_TOKENS = 1024
"""Small batches stay in the processor's cache, so each text is faster than in a large one."""

_WEIGHTS = ("onnx/model.onnx", "model.onnx")
_SETTINGS = (
    "tokenizer_config.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
    "config_sentence_transformers.json",
)
# By the names of both forms of the setting. Dividing by a root changes only a vector's length.
_POOLINGS = {
    "cls": "cls", "cls_token": "cls",
    "mean": "mean", "mean_tokens": "mean", "mean_sqrt_len_tokens": "mean",
}  # fmt: skip


class Network:
    """A loaded tokenizer and model. Raises `InputError` if either cannot be found or loaded."""

    def __init__(
        self,
        model: str,
        max_tokens: int | None,
        pooling: str | None,
        threads: int,
        prefixes: Prefixes,
    ) -> None:
        folder = Path(model) if Path(model).is_absolute() else _from_hub(model)
        weights = _weights(folder)
        if weights is None:
            raise InputError(f"{model} needs tokenizer.json, and model.onnx or onnx/model.onnx")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        # By default idle threads spin, which takes cores from the host.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(
                str(weights), options, providers=["CPUExecutionProvider"]
            )
            tokenizer, sentence, stated, usage = (_settings(folder / name) for name in _SETTINGS)
            self.prefixes = _prefixes(prefixes, usage.get("prompts") or {})
            own_limit = sentence.get("max_seq_length") or tokenizer.get("model_max_length")
            self._max_tokens = max_tokens or min(int(own_limit or TOKEN_LIMIT), TOKEN_LIMIT)
            self._encode, self._pad = _load_tokenizer(folder / "tokenizer.json", self._max_tokens)
        except Exception as error:  # Neither library has a narrower base class.
            raise InputError(f"cannot load the model {model}: {error}") from None
        self._inputs = [given.name for given in self._session.get_inputs()]
        if not {"input_ids", "attention_mask", "token_type_ids"}.issuperset(self._inputs):
            raise InputError(f"{model} is not a text encoder: it takes {', '.join(self._inputs)}")
        outputs = [given.name for given in self._session.get_outputs()]
        pooled = "sentence_embedding" in outputs and pooling is None
        self._output = "sentence_embedding" if pooled else outputs[0]
        self._token_output = next(
            (given.name for given in self._session.get_outputs() if len(given.shape) == 3), None
        )
        self._pooling = pooling or (None if pooled else _pooling(model, stated, self.prefixes))

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Token ids for each text: at least one, and at most `max_tokens`."""
        # The tokenizer reads all of a text before it cuts it, and refuses half a surrogate pair.
        clean = (text[: self._max_tokens * 32].encode(errors="replace").decode() for text in texts)
        return [self._encode(text).ids or [self._pad] for text in clean]

    def group(self, tokens: Sequence[Sequence[int]]) -> Iterator[list[int]]:
        """Indexes in batches of similar length, so that little work is spent on padding."""
        group: list[int] = []
        for index in sorted(range(len(tokens)), key=lambda index: len(tokens[index])):
            if group and (len(group) + 1) * len(tokens[index]) > BATCH_TOKENS:
                yield group
                group = []
            group.append(index)
        if group:
            yield group

    def run(self, batch: Sequence[Sequence[int]]) -> list[list[float]]:
        """One unit vector for each list of token ids, in order."""
        vectors, mask = self._infer(self._output, batch)
        if vectors.ndim == 3:
            # The sum points the same way as the mean, and its length is divided out next.
            vectors = (
                vectors[:, 0] if self._pooling == "cls" else (vectors * mask[..., None]).sum(1)
            )
        return list(_unit(vectors).tolist())

    def match_tokens(self, query: str, texts: Sequence[str]) -> list[float]:
        """See `OnnxEmbedder.match_tokens`. All are 0 if the model gives only pooled vectors."""
        if (output := self._token_output) is None:
            return [0.0] * len(texts)
        asked, *passages = (
            _unit(self._infer(output, [tokens])[0][0]) for tokens in self.tokenize([query, *texts])
        )
        # The first and the last token are the model's own markers.
        asked = asked[1:-1] if len(asked) > 2 else asked
        return [float((asked @ passage.T).max(axis=1).mean()) for passage in passages]

    def _infer(self, output: str, batch: Sequence[Sequence[int]]) -> tuple[Any, Any]:
        """One output of the model, and the mask that tells tokens from padding."""
        ids = np.full((len(batch), max(map(len, batch))), self._pad, np.int64)
        mask = np.zeros_like(ids)
        for row, tokens in enumerate(batch):
            ids[row, : len(tokens)] = tokens
            mask[row, : len(tokens)] = 1
        given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        [vectors] = self._session.run([output], {name: given[name] for name in self._inputs})
        return vectors, mask


def _unit(vectors: Any) -> Any:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def _pooling(model: str, stated: dict[str, Any], prefixes: Prefixes) -> str:
    """The pooling that the model states. Any other would give poor vectors with no sign of it."""
    flags = [key for key, on in stated.items() if on and key.startswith("pooling_mode_")]
    modes = stated.get("pooling_mode") or [key.removeprefix("pooling_mode_") for key in flags]
    mode = " and ".join(map(str, modes)) if isinstance(modes, list) else str(modes)
    found = _POOLINGS.get(mode or "mean")
    if found == "mean" and any(prefixes) and stated.get("include_prompt") is False:
        found, mode = None, "a mean that leaves out the prefix"
    if found is None:
        raise InputError(
            f"{model} pools by {mode}, and only mean and cls are supported: export it with a "
            "sentence_embedding output, or serve it at an endpoint"
        )
    return found


def _prefixes(given: Prefixes, prompts: dict[str, str]) -> Prefixes:
    """Fill what was not given from the model's prompts, by sentence-transformers' names."""
    query, passage = given
    stated = prompts.get("document") or prompts.get("passage") or prompts.get("corpus")
    return Prefixes(
        prompts.get("query") if query is None else query, stated if passage is None else passage
    )


def _load_tokenizer(path: Path, max_tokens: int) -> tuple[Callable[[str], Any], int]:
    """A function that encodes a text, truncated and unpadded, and the padding token's id."""
    tokenizer: Any = tokenizers.Tokenizer.from_file(str(path))
    padding = tokenizer.padding
    # tokenizers 1.0 changed its API, and packages such as fastembed still require 0.x.
    if not hasattr(tokenizer, "compile"):
        tokenizer.no_padding()
        tokenizer.enable_truncation(max_tokens)
        return tokenizer.encode, padding["pad_id"] if padding else 0
    truncation = tokenizers.Truncation(max_tokens)
    encode = partial(tokenizer.compile().encode, padding=None, truncation=truncation)
    return encode, padding.pad_id if padding else 0


def _weights(folder: Path) -> Path | None:
    if not (folder / "tokenizer.json").is_file():
        return None
    return next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)


def _settings(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _from_hub(model: str) -> Path:
    """The copy in the cache if there is one: a newer revision would not match stored vectors."""
    from huggingface_hub import snapshot_download

    wanted = ["tokenizer.json", *_SETTINGS, *_WEIGHTS, *(f"{name}_data" for name in _WEIGHTS)]
    with suppress(OSError):
        folder = Path(snapshot_download(model, allow_patterns=wanted, local_files_only=True))
        if _weights(folder):
            return folder
    try:
        return Path(snapshot_download(model, allow_patterns=wanted))
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{model} is no folder, and cannot be downloaded from the model hub: {cause}"
        ) from None
