"""A batch's cross-entropy, with little arithmetic spent on padding, repeats or tokens that have no chance."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from harness.engines.batch import padded
from harness.engines.codec import Tokens

Targets = list[tuple[Tokens, float]]
Batch = list[tuple[Tokens, Targets]]
# A token counts in a batch's softmax if its logit is ever within this of the best one.
NEAR_BEST = 7.0


def batch_loss(model: Any, batch: Batch) -> Tensor:
    """The weighted mean over the targets' tokens. Each input is encoded once."""
    prompts, mask = padded([prompt for prompt, _ in batch], model.device)
    encoded = model.get_encoder()(input_ids=prompts, attention_mask=mask).last_hidden_state
    # Where positions are relative, as in T5, an input's targets share a row, and so its keys and values.
    is_relative = hasattr(model.config, "relative_attention_num_buckets")
    owners, rows = zip(
        *(
            (owner, row)
            for owner, (_, targets) in enumerate(batch)
            for row in ([targets] if is_relative else [[target] for target in targets])
        ),
        strict=True,
    )
    states = _final_states(model, rows, encoded[list(owners)], mask[list(owners)])
    taught = [(token, weight) for row in rows for target, weight in row for token in target[1:]]
    labels, weights = (torch.tensor(each, device=model.device) for each in zip(*taught, strict=True))
    return _cross_entropy(model, states, labels) @ weights / weights.sum()


def _final_states(model: Any, rows: Sequence[Targets], encoded: Tensor, mask: Tensor) -> Tensor:
    """What the output layer would be given for each token. A target sees none of the others in its row."""
    tokens, real = padded(
        [[token for target, _ in row for token in target[:-1]] for row in rows], model.device
    )
    parts, _ = padded(
        [[n for n, (target, _) in enumerate(row) for _ in target[1:]] for row in rows], model.device
    )
    visible = (parts[:, None, :, None] == parts[:, None, None, :]).tril()
    given: list[Tensor] = []

    def intercept(_: Any, inputs: tuple[Tensor]) -> Tensor:
        given.extend(inputs)
        return inputs[0][:, :0]

    with model.get_output_embeddings().register_forward_pre_hook(intercept):
        model(
            encoder_outputs=(encoded,),
            attention_mask=mask,
            decoder_input_ids=tokens,
            decoder_attention_mask=visible.float().log(),
            use_cache=False,
        )
    return given[0][real.bool()]


def _cross_entropy(model: Any, states: Tensor, labels: Tensor) -> Tensor:
    """Most of the vocabulary gets no gradient, as in Wijmans et al. (2024).

    That also keeps AdamW from pushing down every word that no target has, which the student may have to copy.
    """
    table = model.get_output_embeddings().weight
    bias = getattr(model, "final_logits_bias", table.new_zeros(len(table))).flatten()
    with torch.no_grad():
        logits = torch.addmm(bias, states, table.T)
        counts = logits.sub_(logits.amax(1, keepdim=True)).amax(0) > -NEAR_BEST
        counts[labels] = True
    kept = counts.nonzero()[:, 0]
    logits = torch.addmm(bias[kept], states, table.index_select(0, kept).T)
    return torch.nn.functional.cross_entropy(logits, torch.searchsorted(kept, labels), reduction="none")
