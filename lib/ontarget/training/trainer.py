"""transformers' Trainer with the PIP term."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel
from transformers import Trainer

from ontarget.errors import InputError, check_choice, check_number
from ontarget.models.devices import without_cudnn_attention
from ontarget.models.hooks import logits_at
from ontarget.papers.pip import REDUCTIONS, labelled, penalties


class PIPTrainer(Trainer):
    """Minimises `L_it + pip_weight · L_pip` on the batches of a `PIPCollator`. Evaluation reports `L_it`.

    Each term is averaged over the whole update (all accumulation steps and processes), by tokens or by examples.
    """

    loss_is_scaled_for_ga = True

    def __init__(self, *args: Any, pip_weight: float = 1.0, reduction: str = "sequence_mean", **kwargs: Any) -> None:
        check_number("pip_weight", pip_weight, 0)
        check_choice("reduction", reduction, REDUCTIONS)
        super().__init__(*args, **kwargs)
        self.pip_weight, self.reduction = pip_weight, reduction
        self.model_accepts_loss_kwargs = True  # how older Trainers learn that the loss is already scaled
        self.args.remove_unused_columns = False
        if self.args.n_gpu > 1:
            raise InputError("PIPTrainer needs one process for each GPU. Start it with accelerate launch or torchrun.")

    def create_accelerator_and_postprocess(self) -> None:
        """Trainer reads DDP's flags here, in the middle of its `__init__`."""
        self.args.ddp_broadcast_buffers = False  # there are two forward passes before each backward one
        if self.args.ddp_find_unused_parameters is None:
            self.args.ddp_find_unused_parameters = False  # the search sees only the second pass
        super().create_accelerator_and_postprocess()

    def train(self, *args: Any, **kwargs: Any) -> Any:
        with without_cudnn_attention():
            return super().train(*args, **kwargs)

    def prediction_step(self, *args: Any, **kwargs: Any) -> Any:
        with without_cudnn_attention():
            return super().prediction_step(*args, **kwargs)

    def get_batch_samples(self, epoch_iterator: Iterator, num_batches: int, device: Any) -> tuple[list, Tensor]:
        batches, _ = super().get_batch_samples(epoch_iterator, num_batches, device)
        masks = [labelled(batch["labels"])[0] for batch in batches]
        counts = torch.tensor(
            [sum(int(m.sum()) for m in masks), sum(int(m.any(1).sum()) for m in masks)], device=device
        )
        # DDP averages gradients over the processes, so each divides by the mean count.
        self._counts = self.accelerator.reduce(counts.float(), "sum").clamp(min=1) / self.accelerator.num_processes
        return batches, self._counts[0]

    def compute_loss(
        self, model: Any, inputs: dict, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        if not model.training:
            outputs = model(**{name: value for name, value in inputs.items() if not name.startswith("pip_")})
            return (outputs.loss, outputs) if return_outputs else outputs.loss
        tokens, examples = self._counts
        logits, targets, _ = _labelled_logits(model, inputs, "")
        loss = torch.nn.functional.cross_entropy(logits.float(), targets.to(logits.device), reduction="sum") / tokens
        if self.pip_weight:
            if "pip_labels" not in inputs:
                raise InputError(
                    "The batch has no pseudo-inconsistent twins. Use data_collator=ot.PIPCollator(tokenizer)."
                )
            penalty = penalties(*_labelled_logits(model, inputs, "pip_"), self.reduction).sum()
            loss = loss + self.pip_weight * penalty / (tokens if self.reduction == "token" else examples)
        if isinstance(model, DistributedDataParallel) and not model.find_unused_parameters:
            # DDP waits for every gradient, and an expert that got no token, or a vision tower, would have none.
            loss = loss + 0 * sum(p.sum() for p in model.parameters() if p.requires_grad)
        if not loss.isfinite():
            raise not_finite("loss", self.state.global_step + 1)
        return loss


def not_finite(what: str, step: int) -> InputError:
    return InputError(
        f"The {what} is not finite at step {step}, so training stopped; the last checkpoint is kept. "
        "Lower the learning rate or the PIP weight, or use bfloat16 or float32."
    )


def _labelled_logits(model: Any, inputs: dict, prefix: str) -> tuple[Tensor, Tensor, Tensor]:
    where, targets = labelled(inputs[f"{prefix}labels"])
    ids, mask = inputs[f"{prefix}input_ids"], inputs[f"{prefix}attention_mask"]
    return logits_at(model, where, input_ids=ids, attention_mask=mask, use_cache=False), targets, where
