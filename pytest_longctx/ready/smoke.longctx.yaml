# A first look at a model, for under 200k input tokens in all.
defaults:
  repeats: 1  # use 3 or more before you gate an upgrade on this

items:
  # Find one value, among others with nearly the same key.
  - id: retrieval
    kind: niah
    lengths: [2k, 8k, 32k]
    depths: [0%, 50%, 100%]
    distractors: [decoy]

  # Find several values at once.
  - id: several-needles
    kind: multi_needle
    lengths: [2k, 8k]

  # Say so when the value is not there.
  - id: absent
    kind: absent_needle
    lengths: [2k, 8k]
    depths: [50%]

  # Extract scattered records as strict JSON.
  - id: extraction
    kind: structured_output
    lengths: [2k, 8k]
