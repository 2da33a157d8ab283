"""transformers' Trainer with the PIP term."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel
from transformers import Trainer, TrainerCallback

from ontarget.errors import InputError, check_choice, check_number
from ontarget.models.devices import without_cudnn_attention
from ontarget.models.hooks import logits_at
from ontarget.papers.pip import REDUCTIONS, Predictions, labelled, total_loss


class PIPTrainer(Trainer):
    """Minimises `L_it + pip_weight · L_pip` on the batches of a `PIPCollator`. Evaluation reports `L_it`.

    Each term is averaged over the whole update (all accumulation steps and processes), by tokens or by examples.
    """

    loss_is_scaled_for_ga = True

    def __init__(self, *args: Any, pip_weight: float = 1.0, reduction: str = "sequence_mean", **kwargs: Any) -> None:
        check_number("pip_weight", pip_weight, 0)
        check_choice("reduction", reduction, REDUCTIONS)
        super().__init__(*args, **kwargs)
        self.pip_weight = pip_weight
        self.reduction = reduction
        self.model_accepts_loss_kwargs = True  # how older Trainers learn that the loss is already scaled
        self.args.remove_unused_columns = False
        if self.args.n_gpu > 1:
            raise InputError("PIPTrainer needs one process for each GPU. Start it with accelerate launch or torchrun.")

    def create_accelerator_and_postprocess(self) -> None:
        """Set DDP's flags. Trainer reads them here, in the middle of its `__init__`."""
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
        """Fetch the batches of one update, and count its response tokens and its examples."""
        batches, _ = super().get_batch_samples(epoch_iterator, num_batches, device)
        n_tokens = 0
        n_examples = 0
        for batch in batches:
            where, _ = labelled(batch["labels"])
            n_tokens += int(where.sum())
            n_examples += int(where.any(1).sum())
        counts = torch.tensor([n_tokens, n_examples], dtype=torch.float32, device=device)
        # DDP averages gradients over the processes, so each divides by the mean count.
        counts = self.accelerator.reduce(counts, "sum").clamp(min=1) / self.accelerator.num_processes
        self._n_tokens, self._n_examples = counts.tolist()
        return batches, counts[0]

    def compute_loss(
        self, model: Any, inputs: dict, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        if not model.training:
            outputs = model(**{name: value for name, value in inputs.items() if not name.startswith("pip_")})
            return (outputs.loss, outputs) if return_outputs else outputs.loss
        if self.pip_weight and "pip_labels" not in inputs:
            raise InputError("The batch has no pseudo-inconsistent twins. Use data_collator=ot.PIPCollator(tokenizer).")

        examples = _predict(model, inputs, "")
        twins = _predict(model, inputs, "pip_") if self.pip_weight else None
        loss = total_loss(examples, twins, self.pip_weight, self.reduction, self._n_tokens, self._n_examples)
        if isinstance(model, DistributedDataParallel) and not model.find_unused_parameters:
            # DDP waits for every gradient, and an expert that got no token, or a vision tower, would have none.
            loss = loss + 0 * sum(weight.sum() for weight in model.parameters() if weight.requires_grad)
        if not loss.isfinite():
            raise _not_finite("loss", self.state.global_step + 1)
        return loss.to(self.args.device)  # under a device_map, it is on the device of the last layer


def _predict(model: Any, inputs: dict, prefix: str) -> Predictions:
    """Run the examples, or with the prefix `pip_` their twins. Logits are computed only where there are labels."""
    where, targets = labelled(inputs[f"{prefix}labels"])
    input_ids = inputs[f"{prefix}input_ids"]
    attention_mask = inputs[f"{prefix}attention_mask"]
    logits = logits_at(model, where, input_ids=input_ids, attention_mask=attention_mask, use_cache=False)
    return Predictions(logits, targets, where)


class FiniteGradients(TrainerCallback):
    """Stops before an update could spoil the weights."""

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        if args.fp16:  # its scaler skips such steps by itself
            return
        gradients = [weight.grad for weight in model.parameters() if weight.grad is not None]
        if not torch.nn.utils.get_total_norm(gradients).isfinite():
            raise _not_finite("gradient", state.global_step + 1)


def _not_finite(what: str, step: int) -> InputError:
    return InputError(
        f"The {what} is not finite at step {step}, so training stopped; the last checkpoint is kept. "
        "Lower the learning rate or the PIP weight, or use bfloat16 or float32."
    )
