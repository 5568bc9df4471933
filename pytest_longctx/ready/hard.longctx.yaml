# Tasks that tell strong models apart, for under 10M input tokens.
# --longctx-plan gives the price, and --longctx-max-length=32k makes a quick check.
defaults:
  lengths: [8k, 32k, 100k]
  repeats: 3
  control: true  # also ask without padding, to tell "cannot do it" from "loses it"

items:
  # Several keys at once, and several values of one key.
  - id: several-needles
    kind: multi_needle

  # Sum, count or list the scattered records that meet conditions.
  - id: aggregate
    kind: aggregate

  # Follow a value through a chain of assignments.
  - id: variables
    kind: variable_tracking

  # Say so when the key is not there, and answer when it is.
  - id: absent
    kind: absent_needle

  # Find a fact that shares no word with the question.
  - id: latent
    kind: latent

  # Reproduce the reply to the nth of several like requests in a chat.
  - id: turn-recall
    kind: turn_recall

  # Find a node's parents, or the nodes at a distance from it, in an edge list.
  - id: graph
    kind: graph_walk
