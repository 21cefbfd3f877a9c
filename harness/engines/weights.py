"""Loading a model's weights, and storing a student's as int8."""

import ctypes
import platform
from functools import cache
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers.activations import NewGELUActivation

from harness.engines import positions
from harness.errors import InputError, blame

INT8_FILE = "model.int8.safetensors"
SCALE = ".scale"
# Norms and position biases are small and sensitive, so they keep their precision.
SMALLEST_QUANTISED = 4096


def device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def use_threads(threads: int | None) -> None:
    if threads:
        torch.set_num_threads(threads)


def load_model(path: Path, precision: str = "float32") -> Any:
    _keep_freed_memory()
    transformers.logging.disable_progress_bar()
    with blame(f"cannot load the model in {path}"):
        config = transformers.AutoConfig.from_pretrained(path, trust_remote_code=False)
        family = (
            transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING
            if config.is_encoder_decoder
            else transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        )
        source = (
            {"pretrained_model_name_or_path": None, "state_dict": _read_int8(path / INT8_FILE)}
            if (path / INT8_FILE).exists()
            else {"pretrained_model_name_or_path": path, "use_safetensors": True}
        )
        model, report = family[type(config)].from_pretrained(
            **source, config=config, dtype=precision, output_loading_info=True
        )
    # transformers would fill these with random numbers.
    if missing := report["missing_keys"]:
        raise InputError(f"the model in {path} lacks weights that generating needs, such as {min(missing)}")
    for name, module in list(model.named_modules()):
        if isinstance(module, NewGELUActivation):  # the same function, in one pass instead of eight
            model.set_submodule(name, torch.nn.GELU("tanh"))
        positions.make_exact(module)
    return model.to(device()).eval()


def save_int8(model: Any, path: Path) -> None:
    """Store each matrix as int8, with one float32 scale a row. Tied weights are stored once."""
    tensors = {}
    parameters = dict(model.named_parameters())
    repeats = dict(model.named_parameters(remove_duplicate=False)).keys() - parameters.keys()
    for name, tensor in model.state_dict().items():
        if name in repeats:
            continue
        tensor = tensor.cpu()
        if name in parameters and tensor.ndim == 2 and tensor.numel() >= SMALLEST_QUANTISED:
            scale = tensor.abs().amax(1, keepdim=True).clamp_min(1e-12) / 127
            tensors[name + SCALE] = scale
            tensor = (tensor / scale).round().to(torch.int8)
        tensors[name] = tensor.contiguous()
    save_file(tensors, path / INT8_FILE)


def _read_int8(file: Path) -> dict[str, torch.Tensor]:
    """One float32 product a weight, which IEEE 754 rounds alike everywhere."""
    stored = load_file(file)
    return {
        name: tensor * stored[name + SCALE] if tensor.dtype is torch.int8 else tensor
        for name, tensor in stored.items()
        if name.removesuffix(SCALE) == name or name.removesuffix(SCALE) not in stored
    }


@cache
def _keep_freed_memory() -> None:
    """Stop glibc from handing each large tensor back to the kernel, only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        mallopt = ctypes.CDLL("libc.so.6").mallopt
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(mmap_max, 0)
