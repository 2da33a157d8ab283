"""From views to the logits at their labels, with as few tokens through the network as its architecture allows."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ontarget.engine.cache import Pack, shared_length
from ontarget.methods.loss import View
from ontarget.models.architectures import exact_length
from ontarget.models.hooks import arguments, cache_argument, logits_at, longest_in_tree, padded, padded_inputs, unwrap
from ontarget.models.tokenising import Tokens

_COSTLY_WIDTH = 1000  # in a row of about this many tokens, attention takes as much time or memory as all the rest


def read_views(network: Any, groups: Sequence[Sequence[View]], device: Any) -> list[Tensor]:
    """Return the logits [labels, vocabulary] of every view, in order.

    The plain way is a padded pass for each group. Where it is exact and cheaper, there is one pass over prefix trees
    instead, which reads a shared frame or instruction once in each row.
    """
    views = list(itertools.chain.from_iterable(groups))
    if _takes_trees(network, max(len(view.tokens) for view in views)):
        texts = sorted({_needed_tokens(view) for view in views})
        rows, cost = _cheapest_rows(texts)
        plain_cost = sum(_cost(len(group), max(len(view.tokens) for view in group)) for group in groups)
        if cost < 0.95 * plain_cost:  # a tree's mask rules out the quickest attention kernels
            return _read_trees(network, views, rows, device)
    logits = []
    for group in groups:
        logits += _read_padded(network, group, device)
    return logits


def _takes_trees(network: Any, longest: int) -> bool:
    """Return whether views of up to this length get the same logits in a tree as alone."""
    for adapter in getattr(getattr(network, "module", network), "peft_config", {}).values():
        if (
            adapter.is_prompt_learning
            or adapter.is_adaption_prompt
            or getattr(adapter, "alora_invocation_tokens", None)
        ):
            return False  # these add tokens, or search the row for some
    network = unwrap(network)
    if not type(network).__module__.startswith("transformers.") or cache_argument(network) not in arguments(network):
        return False  # a model's own code may read the mask in any way, as GPT-1, which has no cache, does
    if hasattr(network.get_input_embeddings(), "neftune_noise_alpha"):
        return False  # its noise depends on the width of a row
    rescaled_after = exact_length(network.config.get_text_config())
    if rescaled_after and longest > rescaled_after:
        return False
    return longest <= longest_in_tree(network)


def _needed_tokens(view: View) -> Tokens:
    """Return the tokens up to the last that predicts a label."""
    return view.tokens[: max(view.positions, default=0) + 1]


def _cost(n_rows: int, width: int) -> float:
    return n_rows * width * (1 + width / _COSTLY_WIDTH)


def _cheapest_rows(texts: Sequence[Tokens]) -> tuple[list[list[Tokens]], float]:
    """Cut sorted texts into the rows of a batch. Wide rows share more and pad less, and narrow ones attend less."""
    shared = [0, *itertools.starmap(shared_length, itertools.pairwise(texts))]
    candidates = []
    limit = float(max(map(len, texts)))
    while True:
        rows: list[list[Tokens]] = []
        widths: list[int] = []
        for text, n_shared in zip(texts, shared):
            if rows and widths[-1] + len(text) - n_shared <= limit:
                rows[-1].append(text)
                widths[-1] += len(text) - n_shared
            else:
                rows.append([text])
                widths.append(len(text))
        candidates.append((rows, _cost(len(rows), max(widths))))
        limit *= 1.02
        if len(rows) == 1 or limit > 2 * _COSTLY_WIDTH:
            return min(candidates, key=lambda candidate: candidate[1])


def _read_trees(network: Any, views: Sequence[View], rows: Sequence[Sequence[Tokens]], device: Any) -> list[Tensor]:
    packs = [_tree(texts) for texts in rows]
    width = max(len(pack.tokens) for pack in packs)
    places: dict[Tokens, list[int]] = {}  # where each text's tokens stand in the flattened batch
    for row, (pack, texts) in enumerate(zip(packs, rows)):
        for text, path in zip(texts, pack.paths.values()):
            places[text] = [row * width + node for node in path]
        if len(pack.tokens) < width:
            _pad(pack, width)

    where = []
    for view in views:
        path = places[_needed_tokens(view)]
        where += [path[position] for position in view.positions]
    inputs = {
        "input_ids": padded([pack.tokens for pack in packs]).to(device),
        "position_ids": padded([pack.positions for pack in packs]).to(device),
        "attention_mask": torch.cat([pack.attention_mask(unwrap(network).dtype) for pack in packs]).to(device),
    }
    return _logits_by_view(network, views, torch.tensor(where, dtype=torch.long), inputs)


def _tree(texts: Sequence[Tokens]) -> Pack:
    pack = Pack()
    pack.add(0, texts[0], [])
    for slot, (previous, text) in enumerate(itertools.pairwise(texts), 1):
        pack.add(slot, text, pack.paths[slot - 1][: shared_length(previous, text)])
    return pack


def _pad(pack: Pack, width: int) -> None:
    """Fill a row with a text of its own, which no other sees. It stays at position 0, so it rescales nothing."""
    n_real = len(pack.tokens)
    pack.add(len(pack.paths), (0,) * (width - n_real), [])
    pack.positions[n_real:] = [0] * (width - n_real)


def _read_padded(network: Any, views: Sequence[View], device: Any) -> list[Tensor]:
    inputs = padded_inputs([view.tokens for view in views], device)
    where = torch.zeros(inputs["input_ids"].shape, dtype=torch.bool)
    for row, view in enumerate(views):
        where[row, view.positions] = True
    return _logits_by_view(network, views, where, inputs)


def _logits_by_view(network: Any, views: Sequence[View], where: Tensor, inputs: dict[str, Tensor]) -> list[Tensor]:
    logits = logits_at(network, where, **inputs, use_cache=False)
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    return list(logits.split([len(view.positions) for view in views]))
