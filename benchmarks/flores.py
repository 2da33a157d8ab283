"""The remedies on Anti-LM's own task: SmolLM2-360M, the first 200 FLORES devtest sentences, French to English.

python benchmarks/flores.py --data-dir DIR
"""

import argparse

import pandas as pd

import ontarget as ot

ANTI_LM = ot.AntiLM(gamma=0.3)
OTHERS = [ANTI_LM, ot.Guard(ANTI_LM), ot.Retry(), ot.LiBS(), ot.Vanilla(style="basic_en"), ot.Guard(style="basic_en")]
METRICS = ["bleu", "chrf", "lcr_langdetect", "on_target"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir")
    prompts = ot.dataset("flores", source_language="fr", limit=200, data_dir=parser.parse_args().data_dir)
    model = ot.load("HuggingFaceTB/SmolLM2-360M")

    # These two run alone and with no run folder, so that the engine's count is all theirs.
    guarded = ot.generate(model, prompts, ot.Guard())
    plain = ot.generate(model, prompts, ot.Vanilla())
    guard_tokens = guarded.attrs["tokens"]["computed"]
    plain_tokens = plain.attrs["tokens"]["computed"]
    ratio = guard_tokens / plain_tokens
    print(f"The guard computed {guard_tokens} tokens, and Vanilla {plain_tokens}: {ratio:.2f} times as many.")

    others = ot.generate(model, prompts, OTHERS, run_dir="runs/flores")
    scored = ot.score(pd.concat([plain, guarded, others]))
    ot.write(scored, "runs/flores/scored.jsonl")
    print(ot.table(ot.summarize(scored, metrics=METRICS, by="method", baseline=ANTI_LM)))

    with_stop_token = scored["token_ids"].map(len) + (scored["finish"] == "stop")
    chosen = scored["decoded_tokens"].fillna(with_stop_token)
    print("The tokens chosen for an answer, kept or not:")
    print(chosen.groupby(scored["method"], sort=False).mean().round(1).to_string(header=False))


if __name__ == "__main__":
    main()
