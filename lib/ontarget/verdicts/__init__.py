"""Whether an answer is in the wanted language, and if not, how and where it left it.

Begin with `rules.judge`, which gives one answer its verdict. It finds the prose (`text`), weighs each word (`lexicon`,
`evidence`), finds the foreign stretches (`tagging`), names the language of the rest (`detectors`), and looks for echoes
and loops (`repeats`). `score` does that for a frame, after `requests` has found any wanted language that is `auto`.
"""
