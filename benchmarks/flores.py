"""The remedies on Anti-LM's own task: SmolLM2-360M, the first 200 FLORES devtest sentences, French to English.

python benchmarks/flores.py --data-dir DIR
"""

import argparse

import pandas as pd

import ontarget as ot

COUNTED = [ot.Guard(faithful=True), ot.Guard(), ot.Vanilla()]
ANTI_LM = ot.AntiLM(gamma=0.3)
OTHERS = [ANTI_LM, ot.Guard(ANTI_LM), ot.Restate(), ot.Retry(), ot.LiBS(), ot.Vanilla(style="basic_en")]
METRICS = ["bleu", "chrf", "lcr_langdetect", "faithful", "changed_facts"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir")
    prompts = ot.dataset("flores", source_language="fr", limit=200, data_dir=parser.parse_args().data_dir)
    model = ot.load("HuggingFaceTB/SmolLM2-360M")

    parts = []
    for method in COUNTED:  # each runs alone and with no run folder, so that the engine's count is all its own
        parts.append(ot.generate(model, prompts, method))
        print(f"{method.title} computed {parts[-1].attrs['tokens']['computed']} tokens.", flush=True)
        ot.write(pd.concat(parts), "runs/flores/counted.jsonl")
    parts.append(ot.generate(model, prompts, OTHERS, run_dir="runs/flores"))

    scored = ot.meaning(ot.score(pd.concat(parts)))
    ot.write(scored, "runs/flores/scored.jsonl")
    print(ot.table(ot.summarize(scored, metrics=METRICS, by="method", baseline=ot.Guard())))


if __name__ == "__main__":
    main()
