"""Prompting a model and judging what it says."""

import os

__version__ = "0.5.0"

# Read when the libraries are first imported, which is always after this.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
