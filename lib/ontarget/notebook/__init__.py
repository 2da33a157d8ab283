"""What the notebooks share: parameters, output folders and the headless runner."""

import tqdm.auto

from ontarget import progress

if progress.kind() is progress.CellBar:
    # transformers and the hub take their bars from here. As widgets, they would be errors in a saved notebook.
    tqdm.auto.tqdm = progress.CellBar  # type: ignore[misc,assignment]
