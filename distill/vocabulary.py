"""Extending a student's vocabulary until every training text survives encoding and decoding."""

import json
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from tokenizers import AddedToken, Regex, Tokenizer, normalizers
from transformers import PreTrainedTokenizerFast

from harness.engines.codec import Codec, tag_token
from harness.errors import InputError
from harness.text import one_line


def extended_tokenizer(codec: Codec, texts: Iterable[str], strategies: Iterable[str]) -> Any:
    """The tokenizer with a token for each character that it would lose, and one for each strategy."""
    wanted = sorted({one_line(codec.defuse(text)) for text in texts})
    backend = Tokenizer.from_str(codec.tokenizer.backend_tokenizer.to_str())
    backend.no_truncation()
    backend.no_padding()
    if _lost(backend, wanted):
        # The usual normalisers rewrite "…" and "º", and some drop case and accents.
        backend.normalizer = normalizers.Sequence(
            [normalizers.NFC(), normalizers.Replace(Regex(r"\s+"), " ")]
        )
        backend = _with_pieces(backend, _lost(backend, sorted(set("".join(wanted)) - {" "})))
    if lost := _lost(backend, wanted):
        raise InputError(f"the student's tokenizer cannot be made to keep this text: {lost[0]!r}")
    backend.add_special_tokens([AddedToken(tag_token(name), normalized=False) for name in sorted(strategies)])
    named = {
        name: token for name, token in codec.tokenizer.special_tokens_map.items() if isinstance(token, str)
    }
    # The generic class reads tokenizer.json as it is, where a model's own class would rebuild it.
    return PreTrainedTokenizerFast(tokenizer_object=backend, model_max_length=codec.window, **named)


def _lost(backend: Any, texts: Sequence[str]) -> list[str]:
    encoded = [each.ids for each in backend.encode_batch(texts, add_special_tokens=False)]
    return [
        text for text, back in zip(texts, backend.decode_batch(encoded), strict=True) if back.strip() != text
    ]


def _with_pieces(backend: Any, characters: list[str]) -> Any:
    """As pieces of the model itself: an "added token" would split the word that it is in."""
    definition = json.loads(backend.to_str())
    model = definition["model"]
    known = backend.get_vocab()
    # Added tokens beyond the model's own pieces become pieces too, which keeps their ids.
    beyond = sorted((token for token in known if known[token] >= len(model["vocab"])), key=known.get)
    inner = [model.get("continuing_subword_prefix") or "", ""]
    fresh = dict.fromkeys(prefix + character for character in characters for prefix in inner)
    pieces = [*beyond, *(piece for piece in fresh if piece not in known)]
    if model["type"] == "Unigram":
        rarest = min(score for _, score in model["vocab"])
        model["vocab"] += [[piece, rarest] for piece in pieces]
    else:
        model["vocab"] |= {piece: number for number, piece in enumerate(pieces, len(model["vocab"]))}
    return Tokenizer.from_str(json.dumps(definition))


@torch.no_grad()
def fit_embeddings(model: Any, old: Codec, tokenizer: Any) -> None:
    """Give each new token the rows of what it resembles: "ñ" starts as "n", and a strategy as its name."""
    inputs, outputs = model.get_input_embeddings().weight, model.get_output_embeddings().weight
    # Resizing ties the two wherever the config says so, which T5's does even when they are apart.
    stated, model.config.tie_word_embeddings = model.config.tie_word_embeddings, inputs is outputs
    if len(tokenizer) > len(inputs):
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model.config.tie_word_embeddings = stated

    known = old.tokenizer.get_vocab()
    # The vocabulary comes in another order each time, and the order decides which noise a token gets.
    for token, number in sorted(tokenizer.get_vocab().items()):
        if token not in known:
            base = unicodedata.normalize("NFKD", token)[0]
            like = [known[base]] if base in known and len(token) == 1 else list(old.encode(token)[-8:])
            for table in (model.get_input_embeddings().weight, model.get_output_embeddings().weight):
                table[number] = table[like or old.ends].mean(0)
            if len(token) == 1 and old.tokenizer.unk_token_id in like:  # or all of Chinese would be alike
                # Much noise in the output layer would outshout the other tokens, and none would tie them all.
                for layer, share in (
                    (model.get_input_embeddings(), 1),
                    (model.get_output_embeddings(), 0.02),
                ):
                    row = layer.weight[number]
                    row += torch.randn_like(row) * row.std() * share

    unwritten = {*range(len(tokenizer), len(model.get_output_embeddings().weight))}
    unwritten |= {number for number, token in tokenizer.added_tokens_decoder.items() if token.special}
    # A fresh one, as the original's beams, lengths and forced tokens are for another task.
    model.generation_config = type(model.generation_config)(
        decoder_start_token_id=old.start,
        eos_token_id=old.ends[0],
        pad_token_id=tokenizer.pad_token_id,
        suppress_tokens=sorted(unwritten - {old.ends[0]}),
    )
