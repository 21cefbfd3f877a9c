"""Between a model's token ids and text."""

import re
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

from harness.errors import InputError, blame

Tokens = tuple[int, ...]

# Some chat templates insert today's date, which would change the prompt every day.
TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
UNSTATED_LENGTH = 10**9


class Turn(NamedTuple):
    role: str
    content: str


def tag_token(strategy: str) -> str:
    """The token that starts a student's decoder on one strategy."""
    return f"<strategy:{strategy}>"


def _fixed_day(call: re.Match[str]) -> str:
    return repr(date(2025, 1, 1).strftime(call[2]))


class Codec:
    def __init__(self, path: Path) -> None:
        from transformers import AutoConfig, AutoTokenizer, GenerationConfig

        with blame(f"cannot load the model in {path}"):
            self.config = AutoConfig.from_pretrained(path, trust_remote_code=False)
            self.tokenizer = AutoTokenizer.from_pretrained(path, trust_remote_code=False)
            generation = (
                GenerationConfig.from_pretrained(path)
                if (path / "generation_config.json").exists()
                else GenerationConfig.from_model_config(self.config)
            )
            # Several times as fast as its wrapper, on a short text.
            self._backend = self.tokenizer.backend_tokenizer
        self._backend.no_truncation()
        self._backend.no_padding()
        self._chat = self.tokenizer.chat_template and TODAY.sub(
            _fixed_day, self.tokenizer.get_chat_template()
        )
        self.seq2seq: bool = self.config.is_encoder_decoder
        self.start: int = generation.decoder_start_token_id
        self.suppressed: list[int] = generation.suppress_tokens or []
        ends = generation.eos_token_id
        ends = [self.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])]
        self.ends: list[int] = [end for end in dict.fromkeys(ends) if end is not None]
        self.window: int = getattr(self.config.get_text_config(), "max_position_embeddings", None) or min(
            self.tokenizer.model_max_length, UNSTATED_LENGTH
        )
        self.controls: dict[int, str] = {
            number: token.content
            for number, token in self.tokenizer.added_tokens_decoder.items()
            if token.special or re.fullmatch(r"[<\[].+[>\]]", token.content)
        }
        spellings = "|".join(map(re.escape, self.controls.values())) or "(?!)"
        self._control_start = re.compile(f"(?={spellings})(.)", re.DOTALL)

    @property
    def numbers_kept(self) -> int:
        """About how many keys and values the model keeps for a token."""
        config = self.config.get_text_config()
        heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
        width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        return int(2 * config.num_hidden_layers * heads * width)

    def defuse(self, text: str) -> str:
        """Break up with a space whatever spells a control token, so that text stays text."""
        return self._control_start.sub(r"\1 ", text)

    def encode(self, text: str) -> Tokens:
        return tuple(self._backend.encode(self.defuse(text), add_special_tokens=False).ids)

    def decode(self, tokens: Sequence[int]) -> str:
        text: str = self._backend.decode(list(tokens), skip_special_tokens=True)
        return text

    def layout(self, turns: Sequence[Turn]) -> str:
        """The turns as the model reads them: through its chat template, if it has one."""
        if not self._chat:
            return self.defuse("\n\n".join(turn.content for turn in turns))
        with blame("the model's chat template refuses the prompt"):
            text: str = self.tokenizer.apply_chat_template(
                [{"role": turn.role, "content": self.defuse(turn.content)} for turn in turns],
                tokenize=False,
                add_generation_prompt=True,
                enable_thinking=False,
                chat_template=self._chat,
            )
        return text

    def prompt(self, layout: str) -> Tokens:
        # A chat template writes the beginning-of-text token itself.
        return tuple(self._backend.encode(layout, add_special_tokens=not self._chat).ids)

    def opening(self, text: str = "", tag: str | None = None) -> Tokens:
        """The tokens that an output is made to start with."""
        if tag is None:
            return (self.start, *self.encode(text)) if self.seq2seq else self.encode(text)
        if tag_token(tag) not in self.controls.values():
            raise InputError(f"the model was not trained on the strategy {tag!r}")
        return self.tokenizer.convert_tokens_to_ids(tag_token(tag)), *self.encode(text)
