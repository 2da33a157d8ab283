sources: ["runs/*/scored.jsonl"]
metrics: [lcr, judge, bleu_lc, spbleu, comet]
detector: langdetect
