"""How far apart a model keeps languages: Figure 6 of *Respond in my Language*, with numbers beside the picture."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.manifold import TSNE
from sklearn.metrics import silhouette_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ontarget import languages
from ontarget.engine.jobs import plan
from ontarget.errors import InputError, check_number
from ontarget.generation.intake import as_prompts
from ontarget.methods.base import Vanilla
from ontarget.models.hooks import by_length, evaluating, padded_inputs, residual
from ontarget.models.loading import Model
from ontarget.models.tokenising import Tokens
from ontarget.prompts import Phrases


def representations(
    model: Model,
    prompts: pd.DataFrame,
    *,
    layer: int = -1,
    style: str | None = None,
    seed: int = 0,
    batch_size: int = 8,
) -> pd.DataFrame:
    """Return each prompt's `state` at the last token of its frame, and its t-SNE position `x`, `y`.

    `layer` indexes transformers' hidden states: 0 is the embeddings, -1 the last. `silhouette` (cosine) and `probe`
    (whether a linear classifier, trained on other questions, names the language) come from the original space.
    """
    methods = [Vanilla(style=style)]
    prompts = as_prompts(prompts, None)
    jobs = plan(model, prompts, methods, 0, Phrases())
    check_number("layer", layer, -model.layers - 1, model.layers, whole=True)
    check_number("batch_size", batch_size, 1, whole=True)
    questions_per_language = prompts.groupby("language")["question"].nunique()
    if languages.UNKNOWN in questions_per_language:
        raise InputError("Representations need the language of every prompt. Name it in the column 'language'.")
    if len(questions_per_language) < 2 or questions_per_language.min() < 3:
        raise InputError("Representations need two languages or more, with at least three questions in each.")

    states = last_states(model, [job.row.main.tokens for job in jobs], layer, batch_size)
    if not np.ptp(states, axis=0).any():
        raise InputError(f"Layer {layer} gives every prompt the same state, as they end alike. Choose a later layer.")
    tags = prompts["language"].to_numpy(str)
    guessed_tags = _guess_languages(states, tags, prompts["question"].to_numpy(str))
    perplexity = min(30, (len(states) - 1) / 3)
    positions = TSNE(perplexity=perplexity, metric="cosine", random_state=seed).fit_transform(states)
    return prompts[["id", "question", "language"]].assign(
        model=model.name,
        layer=layer,
        state=list(states),
        x=positions[:, 0],
        y=positions[:, 1],
        silhouette=float(silhouette_score(states, tags, metric="cosine")),
        probe=guessed_tags == tags,
    )


def last_states(model: Model, contexts: list[Tokens], layer: int, batch_size: int) -> np.ndarray:
    """Return one layer's state at the last token of each context, as [contexts, hidden]."""
    states = {}
    for indices in by_length([len(context) for context in contexts], batch_size):
        # The padding is on the right, where no real token sees it.
        inputs = padded_inputs([contexts[index] for index in indices], model.network.device)
        with evaluating(model.network):
            output = model.network(**inputs, output_hidden_states=True, use_cache=False, logits_to_keep=1)
        layer_states = residual(model.network, output.hidden_states[layer])
        for index, by_position in zip(indices, layer_states):
            states[index] = by_position[len(contexts[index]) - 1].float().cpu().numpy().copy()
    return np.stack([states[index] for index in range(len(contexts))])


def _guess_languages(states: np.ndarray, tags: np.ndarray, questions: np.ndarray) -> np.ndarray:
    """Return a linear classifier's guess for each state. It is trained on the other questions only."""
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    folds = GroupKFold(min(5, len(set(questions))))
    return cross_val_predict(classifier, states, tags, groups=questions, cv=folds)
