"""Which tokens keep an output within a regular expression, by outlines."""

import re
from typing import Any

import torch
from outlines_core import Index, Vocabulary
from tokenizers.decoders import ByteLevel
from transformers.convert_slow_tokenizer import bytes_to_unicode

from harness.engines.codec import Codec


class Automaton:
    def __init__(self, pattern: str, codec: Codec) -> None:
        # SentencePiece starts a text with a space, which decoding drops again.
        pattern = pattern if _is_byte_level(codec) else f" ?({pattern})"
        self._index = Index(pattern, Vocabulary(codec.ends[0], _spellings(codec)))
        self.start: int = self._index.get_initial_state()
        self._forbidden: dict[int, torch.Tensor] = {}

    def after(self, state: int, token: int) -> int:
        following: int = self._index.get_next_state(state, token)
        return following

    def forbid(self, scores: torch.Tensor, state: int) -> None:
        if state not in self._forbidden:
            mask = torch.ones_like(scores, dtype=torch.bool)
            mask[self._index.get_allowed_tokens(state)] = False
            self._forbidden[state] = mask
        scores.masked_fill_(self._forbidden[state], -torch.inf)


def _is_byte_level(codec: Codec) -> bool:
    return isinstance(codec.tokenizer.backend_tokenizer.decoder, ByteLevel)


def _spellings(codec: Codec) -> dict[bytes, list[int]]:
    """Tokens by their bytes, since one may hold only a part of a character."""
    tokenizer: Any = codec.tokenizer
    byte_level = _is_byte_level(codec)
    byte_of = {character: byte for byte, character in bytes_to_unicode().items()}
    unwritten = {*codec.controls, *codec.ends, *codec.suppressed}
    spellings: dict[bytes, list[int]] = {}
    for token, number in tokenizer.get_vocab().items():
        if number in unwritten:
            continue
        if byte_level and byte_of.keys() >= set(token):
            spelling = bytes(byte_of[character] for character in token)
        elif re.fullmatch("<0x[0-9A-F]{2}>", token):
            spelling = bytes.fromhex(token[3:5])
        else:
            spelling = token.replace("▁", " ").encode()
        spellings.setdefault(spelling, []).append(number)
    return spellings
