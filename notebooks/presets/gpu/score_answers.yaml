# Name your file with -p answers_file. COMET needs translations, and its own program.
metrics: [on_target, lcr, bleu, chrf, comet]
