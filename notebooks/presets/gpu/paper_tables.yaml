sources: ["runs/*/scored.jsonl"]
understanding_sources: ["runs/*/understanding.jsonl"]
