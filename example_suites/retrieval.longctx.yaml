# How long a context can this model find one fact in?
#
#   pytest example_suites/retrieval.longctx.yaml --longctx-model=sim:strong
#
# With a real model, add --longctx-plan first to see the tokens and the price.

items:
  # Three lengths, five depths and three repeats, each with a fresh needle.
  - id: checksum
    kind: niah
    lengths: [8k, 32k, 64k]
    depths: [0%, 25%, 50%, 75%, 100%]
    thresholds:
      effective_length: 32k   # must hold this far; longer cells are explored, not required

  # Your own wording, among sentences on the same subject and among near-identical keys.
  - id: tracking-number
    kind: niah
    lengths: [8k, 32k]
    depths: [10%, 50%, 90%]
    distractors: [filler, topical, decoy]
    decoys: 7
    needle: "The tracking number for order {key} is {value}."
    question: "What is the tracking number for order {key}? Give only the number."

  # All depths read one haystack, so a provider that caches prompts reads it once.
  - id: chinese
    kind: niah
    language: zh
    lengths: [8k, 32k]
    share_haystack: true
