# The tasks that strong models still fail. docs/kinds/composite.md has every key and chance level.
#
#   pytest example_suites/composite.longctx.yaml --longctx-model=sim:strong
#
# A list of values for a knob gives a cell for each, such as len8k-hops8-chains3.

defaults:
  lengths: [2k, 8k]
  control: true               # also without padding, to tell a hard task from a long one

items:
  - id: lockers
    kind: multi_needle
    ask: [keys, values]       # a code for each of several lockers; all the codes of one
    needles: 6
    thresholds: {recall: 95%, precision: 95%}

  - id: orders
    kind: aggregate
    ask: [sum, list]          # or count
    records: 20               # up to half match; each of the rest fails one condition

  - id: assignments
    kind: variable_tracking
    hops: [2, 8]
    chains: 3

  - id: missing-locker
    kind: absent_needle       # every cell has a twin in which the locker is not there
    depths: [50%]
    decoys: 5
    thresholds: {invention_rate: 5%, false_abstention_rate: 5%}

  - id: everyday-links
    kind: latent              # "Who has been to France?" of someone seen at the Eiffel Tower
    people: 8
    lures: 1                  # "Omar has never been to France."

  - id: earlier-reply
    kind: turn_recall
    copies: 4                 # the same request four times, among many like it

  - id: edges
    kind: graph_walk
    ask: [parents, distance]
    hops: 2
    width: 3
