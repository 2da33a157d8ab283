"""Anti-LM on real input: SmolLM2-360M, the first 200 FLORES devtest sentences, French to English.

python benchmarks/flores.py --data-dir DIR
"""

import argparse

import ontarget as ot

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir")
    prompts = ot.dataset("flores", source_language="fr", limit=200, data_dir=parser.parse_args().data_dir)
    model, methods = ot.load("HuggingFaceTB/SmolLM2-360M"), [ot.Vanilla(), ot.AntiLM(gamma=0.3)]
    scored = ot.score(ot.generate(model, prompts, methods, run_dir="runs/flores"))
    metrics = ["bleu", "chrf", "lcr", "on_target", "cut_off"]
    print(ot.table(ot.summarize(scored, metrics=metrics, baseline="Vanilla")))
