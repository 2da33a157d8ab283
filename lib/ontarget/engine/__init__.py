"""The decoding engine: many prompts and methods in one batch, with every common prefix computed once.

The words that it uses:

- A **job** is one prompt under one method. Its **search** picks the tokens, and holds one or more **hypotheses**, which
  are answers so far.
- A **stream** is a context that the answer is appended to. Every job has the main stream, which is its prompt. A method
  may ask for more, such as the source sentence alone.
- A **lane** is the batch of one network: the model has one, and its base has another.
- A **slot** is one row of a lane, with its row of the KV cache. Hypotheses that have read the same tokens share a slot.
- A **feed** makes a slot for the next step: it names a parent slot and the token to read after it.
- A **pack** is the input of one first pass: several new contexts, laid out as a prefix tree.

The files, from the outside in: `jobs` plans and checks the work, `batching` drives it and decides what runs together,
`engine` makes one step, `search` picks tokens, `stopping` ends an answer, `lane` runs a network, `cache` keeps its keys
and values, and `cpu` has the shortcuts for a CPU.
"""
