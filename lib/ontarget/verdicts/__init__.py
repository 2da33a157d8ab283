"""Whether an answer is in the wanted language, and if not, how and where it left it.

Begin with `rules.judge`, which gives one answer its verdict. It finds the `prose`, gets its `language_verdict`, and
looks for echoes and loops (`repeats`). The language verdict weighs each word (`lexicon`, `evidence`), finds the foreign
stretches (`tagging`), drops those that the `conversation` excuses, and names the language of the rest (`detectors`).

`score` does that for a frame. Before it, `requests` finds any wanted language that is `auto`: one that the user asks
for (`asking`, `cues`), or else that of their `own_words`.
"""
