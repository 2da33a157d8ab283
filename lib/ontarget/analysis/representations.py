"""How far apart a model keeps languages: the first paper's Figure 6, with numbers beside the picture."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.manifold import TSNE
from sklearn.metrics import silhouette_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ontarget.data.frames import tidy_prompts
from ontarget.engine.jobs import plan
from ontarget.errors import InputError, check_number
from ontarget.methods.base import Vanilla
from ontarget.models.hooks import by_length, evaluating, padded_inputs, residual
from ontarget.models.loading import Model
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
    """Each prompt's `state` at the last token of its frame, and its t-SNE position `x`, `y`.

    `layer` indexes transformers' hidden states: 0 is the embeddings, -1 the last. `silhouette` (cosine) and `probe`
    (whether a linear classifier, trained on other questions, names the language) come from the original space.
    """
    prompts = tidy_prompts(prompts)
    jobs = plan(model, prompts, [Vanilla(style=style)], 0, Phrases())
    check_number("layer", layer, -model.layers - 1, model.layers, whole=True)
    check_number("batch_size", batch_size, 1, whole=True)
    if prompts["language"].nunique() < 2 or prompts.groupby("language")["question"].nunique().min() < 3:
        raise InputError("Representations need two languages or more, with at least three questions in each.")
    states = last_states(model, [job.row.main.tokens for job in jobs], layer, batch_size)
    if not np.ptp(states, axis=0).any():
        raise InputError(f"Layer {layer} gives every prompt the same state, as they end alike. Choose a later layer.")
    names, questions = prompts["language"].to_numpy(str), prompts["question"].to_numpy(str)
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    guesses = cross_val_predict(classifier, states, names, groups=questions, cv=GroupKFold(min(5, len(set(questions)))))
    x, y = TSNE(perplexity=min(30, (len(states) - 1) / 3), metric="cosine", random_state=seed).fit_transform(states).T
    return prompts[["id", "question", "language"]].assign(
        model=model.name,
        layer=layer,
        state=list(states),
        x=x,
        y=y,
        silhouette=float(silhouette_score(states, names, metric="cosine")),
        probe=guesses == names,
    )


def last_states(model: Model, contexts: list[tuple[int, ...]], layer: int, batch_size: int) -> np.ndarray:
    found: dict[int, np.ndarray] = {}
    for some in by_length([len(context) for context in contexts], batch_size):
        inputs = padded_inputs([contexts[i] for i in some], model.network.device)  # on the right: no real token sees it
        with evaluating(model.network):
            output = model.network(**inputs, output_hidden_states=True, use_cache=False, logits_to_keep=1)
        chosen = residual(model.network, output.hidden_states[layer])
        found |= {i: states[len(contexts[i]) - 1].float().cpu().numpy().copy() for i, states in zip(some, chosen)}
    return np.stack([found[i] for i in range(len(contexts))])
