"""Writing a student for other runtimes, which decode it greedily and have no guards."""

import tempfile
from collections.abc import Sequence
from importlib import util
from pathlib import Path

import transformers

from harness.engines.base import Engine, Request
from harness.engines.batch import padded
from harness.engines.weights import load_model
from harness.errors import InputError, blame

BATCH_SIZE = 32


def to_transformers(
    student: Engine, requests: Sequence[Request], max_tokens: int, out: Path
) -> list[list[int]]:
    """Write the model, and return what it generates from the files as written."""
    _save_plain(student, requests[0].opening[0], max_tokens, out)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(out)
    outputs = []
    for start in range(0, len(requests), BATCH_SIZE):
        tokens, mask = padded([request.prompt for request in requests[start : start + BATCH_SIZE]], "cpu")
        outputs += model.generate(input_ids=tokens, attention_mask=mask).tolist()
    return outputs


def to_ctranslate2(
    student: Engine, requests: Sequence[Request], max_tokens: int, out: Path
) -> list[list[int]]:
    if not util.find_spec("ctranslate2"):
        raise InputError("CTranslate2 is not installed: install Retort's `ctranslate2` extra")
    import ctranslate2

    tokenizer = student.codec.tokenizer
    with tempfile.TemporaryDirectory() as plain, blame("CTranslate2 cannot convert the student"):
        _save_plain(student, requests[0].opening[0], max_tokens, Path(plain))
        ctranslate2.converters.TransformersConverter(plain).convert(str(out), quantization="int8", force=True)
    tokenizer.save_pretrained(out)
    results = ctranslate2.Translator(str(out), compute_type="float32").translate_batch(
        [tokenizer.convert_ids_to_tokens(list(request.prompt)) for request in requests],
        max_batch_size=BATCH_SIZE,
        beam_size=1,
        max_input_length=0,
        max_decoding_length=max_tokens,
        disable_unk=True,
    )
    return [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]


def _save_plain(student: Engine, tag: int, max_tokens: int, out: Path) -> None:
    model = load_model(student.checkpoint.path)
    model.generation_config = transformers.GenerationConfig.from_pretrained(student.checkpoint.path)
    model.generation_config.max_new_tokens = max_tokens
    model.generation_config.decoder_start_token_id = model.config.decoder_start_token_id = tag
    model.save_pretrained(out)
    student.codec.tokenizer.save_pretrained(out)


FORMATS = {"transformers": to_transformers, "ctranslate2": to_ctranslate2}
