sources: ["runs/*/scored.jsonl"]
