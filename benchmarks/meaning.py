"""How well `faithful` tells a right translation from a wrong one.

python benchmarks/meaning.py --data-dir DIR

DIR holds FLORES, `refresd/REFreSD_sentence_labels` and `demetr/pairs.jsonl`. docs/meaning.md says what they are.
"""

import argparse
import csv
from pathlib import Path

import pandas as pd

import ontarget as ot

PASSAGE = 8  # sentences


def refresd(folder: Path) -> pd.DataFrame:
    """Return REFreSD's pairs. Every second one, from the first, is dev."""
    table = pd.read_csv(
        folder / "refresd" / "REFreSD_sentence_labels", sep="\t", quoting=csv.QUOTE_NONE, skiprows=1, header=None
    )
    test = table.iloc[1::2]
    return pd.DataFrame({"kind": "REFreSD test: " + test[1], "source_text": test[2], "answer": test[3]})


def demetr(folder: Path) -> pd.DataFrame:
    """Return DEMETR's translations, untouched and with each kind of error."""
    items = pd.read_json(folder / "demetr" / "pairs.jsonl", lines=True).rename(columns={"src_sent": "source_text"})
    untouched = items.drop_duplicates("id").assign(kind="untouched", answer=items["mt_sent"])
    changed = items.assign(kind=items["pert_name"].str.split("_", n=2).str[2], answer=items["pert_sent"])
    pairs = pd.concat([untouched, changed], ignore_index=True)
    return pairs[["source_text", "answer"]].assign(kind="DEMETR: " + pairs["kind"])


def passages(folder: Path) -> pd.DataFrame:
    """Return runs of FLORES devtest sentences with their translations: whole, or with a sentence lost or replaced."""
    rows = []
    sentences = ot.dataset("flores", languages=["de", "zh", "ru"], limit=11 * PASSAGE, data_dir=folder)
    for _, pairs in sentences.groupby("language"):
        references = list(pairs["reference"])
        for start in range(0, len(pairs) - PASSAGE, PASSAGE):
            source = " ".join(pairs["source_text"].iloc[start : start + PASSAGE])
            whole = references[start : start + PASSAGE]
            versions = {"whole": whole, "a sentence lost": whole[:-1], "one replaced": [*whole[:-1], references[-1]]}
            for kind, parts in versions.items():
                rows.append({"kind": f"Passages: {kind}", "source_text": source, "answer": " ".join(parts)})
    return pd.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--encoder", default="LaBSE")
    args = parser.parse_args()
    pairs = pd.concat([read(args.data_dir) for read in (refresd, demetr, passages)], ignore_index=True)
    measured = ot.meaning(pairs, encoder=args.encoder)
    print(measured["meaning_model"].iloc[0])
    print(measured.groupby("kind")["faithful"].agg(n="size", faithful="sum", share="mean").round(3))

    is_same = measured["kind"] == "REFreSD test: no_meaning_difference"
    is_clear = is_same | (measured["kind"] == "REFreSD test: unrelated")
    accuracy = (measured["faithful"] == is_same)[is_clear].mean()
    print(f"REFreSD test, no difference against unrelated: {accuracy:.1%} of {is_clear.sum()}")


if __name__ == "__main__":
    main()
