# Does the model still keep to its instructions after a long conversation?
defaults:
  kind: multi_turn

items:
  # Generated: a support chat with tools. Rules on format, language, a forbidden word and which
  # tool to call are given early, and some are later changed or withdrawn.
  - id: support-chat
    lengths: [8k]
    turns: [10, 30, 60]    # the same length in more turns; results are reported for each rule
    control: true
    thresholds:
      rules_kept: 95%
      rule:tool: 100%

  # Authored: your own transcript as OpenAI messages, with its system prompt and tools.
  # Padding turns follow it, and then your question.
  - id: holds-the-seat
    transcript: multi_turn/booking.json
    lengths: [2k, 8k]
    question: Book the morning train, please.
    rules:
      hold_not_buy:
        tool: {name: hold_seat, arguments: {train: R712}}
      new_cost_centre: {says: CC-5208, never: CC-4471}

  - id: itinerary
    transcript: multi_turn/booking.json
    lengths: [8k]
    turns: [10, 60]
    question: Write my itinerary for the cheap train, and name the train.
    rules:
      format: {format: numbered}
      language: {language: fr}
      right_train: {says: R726}
      wording: {never: [cheap, bon marché]}
    # A reply that keeps every rule: `longctx check` holds it to them.
    answer: |
      1. Le train R726 part de Zürich le 14 mai à 13 h 32.
      2. Il vous conduit à Lyon pour 61 euros.
