# Copy to .github/workflows/longctx.yml. It expects suites in evals/, the model's name in
# evals/model.txt, and pytest-longctx among the packages of requirements.txt.
name: longctx

on:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: longctx-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  quick:
    name: Short lengths
    runs-on: ubuntu-latest
    timeout-minutes: 20
    outputs:
      full: ${{ steps.change.outputs.full }}
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 2
      - name: Decide whether the full gate is due
        id: change
        run: |
          # A pull request is checked out as a merge whose first parent is the base branch.
          if [ "$GITHUB_EVENT_NAME" = pull_request ] && git diff --quiet HEAD^1 HEAD -- evals; then
            echo full=false >> "$GITHUB_OUTPUT"
          else
            echo full=true >> "$GITHUB_OUTPUT"
          fi
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install -r requirements.txt
      - name: Check the suites
        run: longctx check evals
      - name: Run the short cells
        if: steps.change.outputs.full == 'false'
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: |
          pytest evals --longctx-model="$(cat evals/model.txt)" \
            --longctx-max-length=8k --longctx-budget=1M \
            --longctx-markdown="$GITHUB_STEP_SUMMARY"

  shard:
    name: Shard ${{ matrix.cells }}
    needs: quick
    if: needs.quick.outputs.full == 'true'
    runs-on: ubuntu-latest
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        # The last shard takes every cell that the others leave.
        cells: [len200k, len128k, not len200k and not len128k]
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install -r requirements.txt
      - name: Measure this shard's cells
        env:
          CELLS: ${{ matrix.cells }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: |
          status=0
          pytest evals --longctx-model="$(cat evals/model.txt)" -k "$CELLS" \
            --longctx-gate=baseline --longctx-label "commit=$GITHUB_SHA" || status=$?
          # The gate job judges misses (1) and outages (75). Any other failure is a broken setup.
          case $status in 0 | 1 | 75) ;; *) exit "$status" ;; esac
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: longctx-shard-${{ strategy.job-index }}
          path: .longctx/runs/
          include-hidden-files: true
          if-no-files-found: error
          overwrite: true

  gate:
    name: Gate
    needs: [quick, shard]
    # A skipped job counts as a passed check, so this one runs after a broken shard too.
    if: ${{ !cancelled() && needs.quick.outputs.full == 'true' }}
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install -r requirements.txt
      - uses: actions/download-artifact@v7
        with:
          pattern: longctx-shard-*
          merge-multiple: true
          path: shards
      - name: Gate the shards as one run
        run: |
          status=0
          pytest evals --longctx-replay=shards --longctx-gate=baseline \
            --longctx-markdown="$GITHUB_STEP_SUMMARY" --longctx-html=longctx.html || status=$?
          if [ "$status" = 75 ]; then
            echo "::error title=No verdict::Some samples went unscored. Rerun their shards."
          fi
          exit "$status"
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: longctx-report
          path: |
            longctx.html
            .longctx/runs/
          include-hidden-files: true
          overwrite: true
