"""Paths, tiny models and the command line, for the tests."""

import json
import string
import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

from harness.files import file_digest
from retort.cli import app

ROOT = Path(__file__).parent.parent
DEMO = ROOT / "examples/demo/data"
SHARED = ROOT.parent / "shared/data/contrahate"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac"
TINY_TRAINING = {"epochs": 10, "learning_rate": 4e-3, "inputs_per_step": 1, "samples": 1}
CHAT = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)


def flags(options):
    pairs = [
        (key, each) for key, value in options.items() for each in (value if type(value) is list else [value])
    ]
    return [f"--{key.replace('_', '-')}={value}" for key, value in pairs]


def command(*arguments, **options):
    return CliRunner().invoke(app, [*map(str, arguments), *flags(options)], catch_exceptions=False)


def process(*arguments, popen=None, **options):
    line = [sys.executable, "-m", "retort", *map(str, arguments), *flags(options)]
    return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **popen or {})


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="")
    return path


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def reseal(folder):
    """As someone would who edits a sealed folder and covers it up."""
    names = [line.split("  ", 1)[1] for line in (folder / "SHA256SUMS").read_text().splitlines()]
    write(folder / "SHA256SUMS", "".join(f"{file_digest(folder / name)}  {name}\n" for name in names))


def _byte_tokenizer(specials):
    from tokenizers import ByteLevelBPETokenizer

    trained = ByteLevelBPETokenizer()
    texts = [file.read_text(encoding="utf-8") for file in sorted(DEMO.rglob("*.ann"))]
    trained.train_from_iterator(texts, vocab_size=1200, special_tokens=specials, show_progress=False)
    return trained._tokenizer


def tiny_teacher(folder, family="Llama", seed=0, **config):
    import torch
    import transformers

    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=_byte_tokenizer(["<|end|>", "<|start|>"]), eos_token="<|end|>", chat_template=CHAT
    )
    torch.manual_seed(seed)
    config = getattr(transformers, f"{family}Config")(
        **{"vocab_size": len(tokenizer), "bos_token_id": 1, "eos_token_id": 0, "pad_token_id": 0},
        **{"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "initializer_range": 0.3},
        **{"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 2048} | config,
    )
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def tiny_student(family, folder):
    """BART gets byte-level pieces, and mT5 a vocabulary that lacks the Spanish letters."""
    import torch
    import transformers
    from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

    specials = ["<pad>", "</s>", "<unk>"]
    if family == "bart":
        backend = _byte_tokenizer(specials)
    else:
        words = {word for file in DEMO.rglob("*.ann") for word in file.read_text(encoding="utf-8").split()}
        pieces = [*(f"▁{word}" for word in sorted(words) if word.isascii()), "▁", *string.printable.strip()]
        backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in (*specials, *pieces)], unk_id=2))
        backend.normalizer = normalizers.NFKC()
        backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="<pad>", eos_token="</s>", unk_token="<unk>", model_max_length=256
    )
    shape = {"vocab_size": len(tokenizer), "d_model": 64, "pad_token_id": 0, "eos_token_id": 1}
    shape |= {"decoder_start_token_id": 0}
    if family == "bart":
        sides = {"layers": 1, "attention_heads": 2, "ffn_dim": 128}
        shape |= {f"{side}_{key}": value for side in ("encoder", "decoder") for key, value in sides.items()}
        config = transformers.BartConfig(**shape, max_position_embeddings=256, forced_eos_token_id=None)
    else:
        config = transformers.MT5Config(
            **shape, d_kv=32, d_ff=128, num_layers=1, num_decoder_layers=1, num_heads=2
        )
    torch.manual_seed(0)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    if family == "mt5":  # as in the published models, the output layer is its own
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight) * 0.02)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
