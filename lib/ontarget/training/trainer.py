"""transformers' Trainer with a `Loss`."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from typing import Any

import torch
from accelerate.utils import gather_object
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel
from transformers import Trainer, TrainerCallback

from ontarget.errors import InputError, check_number
from ontarget.methods.loss import Example, Loss, Prediction, View
from ontarget.methods.protocol import MAIN
from ontarget.models.devices import without_cudnn_attention
from ontarget.models.hooks import evaluating
from ontarget.onednn import quick_frozen_layers
from ontarget.papers.pip import PIP
from ontarget.training.collator import PREFIXES, Batch
from ontarget.training.forward import read_views


class LossTrainer(Trainer):
    """Minimises a `Loss` on the batches of a `Collator`. Means are over all accumulation steps and processes."""

    loss_is_scaled_for_ga = True

    def __init__(self, *args: Any, loss: Loss, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.loss = loss
        self.model_accepts_loss_kwargs = True  # how older Trainers learn that the loss is already scaled
        self.args.remove_unused_columns = False
        if self.args.n_gpu > 1:
            raise InputError("PIPTrainer needs one process for each GPU. Start it with accelerate launch or torchrun.")

    def create_accelerator_and_postprocess(self) -> None:
        """Set DDP's flags. Trainer reads them here, in the middle of its `__init__`."""
        self.args.ddp_broadcast_buffers = False  # there may be several forward passes before each backward one
        if self.args.ddp_find_unused_parameters is None:
            self.args.ddp_find_unused_parameters = False  # the search sees only the last pass
        super().create_accelerator_and_postprocess()

    def train(self, *args: Any, **kwargs: Any) -> Any:
        with without_cudnn_attention():
            return super().train(*args, **kwargs)

    def training_step(self, *args: Any, **kwargs: Any) -> Tensor:
        with nullcontext() if self.args.torch_compile else quick_frozen_layers(self.model):
            return super().training_step(*args, **kwargs)

    def get_batch_samples(self, epoch_iterator: Iterator, num_batches: int, device: Any) -> tuple[list, Tensor]:
        """Fetch the batches of one update, and count its examples and the labels of each view."""
        batches, _ = super().get_batch_samples(epoch_iterator, num_batches, device)
        n_examples = 0
        n_tokens: Counter[str] = Counter()
        for inputs in batches:
            for views in self._unpack(inputs).views:
                n_examples += bool(views[MAIN].positions)
                n_tokens.update({name: len(view.positions) for name, view in views.items()})
        by_process = gather_object([(n_examples, n_tokens)])
        n_examples = max(1, sum(count for count, _ in by_process))
        n_tokens = sum((counts for _, counts in by_process), Counter())
        self._mean_lengths = {name: count / n_examples for name, count in n_tokens.items()}
        self._n_examples = n_examples / len(by_process)  # DDP averages the gradients over the processes
        return batches, torch.tensor(self._n_examples, device=device)

    def compute_loss(
        self, model: Any, inputs: dict, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        batch = self._unpack(inputs)
        originals = self._predict(model, batch, base=True)
        tuned = self._predict(model, batch, base=False)
        losses = []
        for number, row in enumerate(batch.rows):
            losses.append(self._loss_of(Example(row, tuned[number] | originals[number])))
        loss = torch.stack(losses).sum() / self._n_examples
        if isinstance(model, DistributedDataParallel) and not model.find_unused_parameters:
            # DDP waits for every gradient, and an expert that got no token, or a vision tower, would have none.
            loss = loss + 0 * sum(weight.sum() for weight in model.parameters() if weight.requires_grad)
        if not loss.isfinite():
            raise _not_finite("loss", self.state.global_step + 1)
        return loss.to(self.args.device)

    def _unpack(self, inputs: dict) -> Batch:
        return inputs["batch"]

    def _predict(self, model: Any, batch: Batch, *, base: bool) -> list[dict[str, Prediction]]:
        """Return each row's predictions: for the views that are read without the adapter, or for the others."""
        groups: dict[str, dict[int, View]] = defaultdict(dict)
        for number, views in enumerate(batch.views):
            for name, view in views.items():
                if view.base == base:
                    groups[name][number] = view
        predictions: list[dict[str, Prediction]] = [{} for _ in batch.rows]
        if not groups:
            return predictions

        with ExitStack() as stack:
            if base:
                model = self.model  # DDP would wait for this pass's gradients
                stack.enter_context(model.disable_adapter())
                stack.enter_context(evaluating(model))
            views_by_name = [list(group.values()) for group in groups.values()]
            all_logits = iter(read_views(model, views_by_name, self.args.device))
        for name, group in groups.items():
            for number, view in group.items():
                logits = next(all_logits)
                targets = torch.tensor(view.targets, dtype=torch.long).to(logits.device)
                predictions[number][name] = Prediction(logits, targets, self._mean_lengths.get(name, 1.0))
        return predictions

    def _loss_of(self, example: Example) -> Tensor:
        """Return an example's part of L_it, which is a mean by tokens, plus its term."""
        loss_it = -example.main.target_logp.sum() / example.main.mean_length
        term = self.loss.term(example)
        if not isinstance(term, Tensor | float | int) or torch.as_tensor(term).ndim:
            what = f"the shape {list(term.shape)}" if isinstance(term, Tensor) else repr(term)
            raise InputError(
                f"{type(self.loss).__name__}.term must return one number for its example, not {what}. "
                "End it with .mean() or .sum()."
            )
        return self.loss.it_weight * loss_it + term


class PIPTrainer(LossTrainer):
    """Minimises `L_it + pip_weight · L_pip` on the batches of a `PIPCollator`. Evaluation reports `L_it`.

    Each term is averaged over the whole update (all accumulation steps and processes), by tokens or by examples.
    """

    def __init__(self, *args: Any, pip_weight: float = 1.0, reduction: str = "sequence_mean", **kwargs: Any) -> None:
        check_number("pip_weight", pip_weight, 0)
        pip = PIP(pip_weight, reduction)
        super().__init__(*args, loss=pip if pip_weight else Loss(), **kwargs)
        self.pip_weight = pip_weight
        self.reduction = reduction

    def prediction_step(self, *args: Any, **kwargs: Any) -> Any:
        with without_cudnn_attention():
            return super().prediction_step(*args, **kwargs)

    def compute_loss(
        self, model: Any, inputs: dict, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        if model.training:
            return super().compute_loss(model, inputs)
        outputs = model(**{name: value for name, value in inputs.items() if not name.startswith("pip_")})
        return (outputs.loss, outputs) if return_outputs else outputs.loss

    def _unpack(self, inputs: dict) -> Batch:
        views = [{MAIN: view} for view in _unpadded(inputs, PREFIXES[MAIN])]
        if self.pip_weight:
            if "pip_labels" not in inputs:
                raise InputError(
                    "The batch has no pseudo-inconsistent twins. Use data_collator=ot.PIPCollator(tokenizer)."
                )
            for by_name, twin in zip(views, _unpadded(inputs, PREFIXES["twin"]), strict=True):
                by_name["twin"] = twin
        return Batch([{} for _ in views], views)


def _unpadded(inputs: dict, prefix: str) -> list[View]:
    """Return the rows of the tensors whose names have this prefix."""
    tensors = [inputs[prefix + name].cpu() for name in ("input_ids", "labels", "attention_mask")]
    views = []
    for tokens, labels, mask in zip(*tensors):
        is_real = mask.bool()
        views.append(View(tuple(tokens[is_real].tolist()), tuple(labels[is_real].tolist())))
    return views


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
        "Lower the learning rate or the loss's weight, or use bfloat16 or float32."
    )
