sources: ["runs/*/scored.jsonl"]
understanding_sources: ["runs/*/understanding.jsonl"]
metrics: [lcr, judge, bleu_lc, spbleu, comet]
detector: langdetect
