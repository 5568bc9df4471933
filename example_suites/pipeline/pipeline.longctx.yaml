# Should a model read everything, or only what a retriever finds? Run this suite on both,
# from the project's root, and compare accuracy, tokens and `retrieval_hit`:
#
#   pytest example_suites/pipeline --longctx-model=openai:MODEL
#   READER_MODEL=openai:MODEL pytest example_suites/pipeline \
#       --longctx-model=python:example_suites/pipeline/retrieve_then_read.py:answer
#   longctx runs
#   longctx compare FIRST_RUN SECOND_RUN
#
# A reader on a local server is named through a profile, or found through OPENAI_BASE_URL.
defaults:
  lengths: [1k, 4k, 32k]
  repeats: 2
items:
  # The question names the needle's key, so a word search should find it.
  - id: keyword
    kind: niah
    depths: [10%, 50%, 90%]

  # Question and needle share no content word, which leaves a word search nothing to go on.
  - id: paraphrase
    kind: latent
    depths: [10%, 50%, 90%]

  # The facts are spread over more passages than the pipeline passes on.
  - id: scattered
    kind: aggregate
