# The needle-in-a-haystack grid: 225 requests and 19.44M input tokens.
# That is over the default budget of 10M (or $20 where the price is known): see --longctx-budget.
# --longctx-plan gives the price, and --longctx-max-length=32k makes a quick check.
items:
  - id: retrieval
    kind: niah
    lengths: [8k, 32k, 64k, 128k, 200k]
    depths: [0%, 25%, 50%, 75%, 100%]
    distractors: [filler, topical, decoy]
    repeats: 3
    # Name the length that you depend on, and longer ones are explored but not required.
    # thresholds: {effective_length: 64k}
