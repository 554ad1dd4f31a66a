# Reviews each pull request with assize. Copy it to .github/workflows/assize.yml, and set:
#   the secret ANTHROPIC_API_KEY (or pass OPENAI_API_KEY below instead)
#   the variables ASSIZE_GIT_URL and ASSIZE_REV: where assize's source is, and the commit to build
name: assize

on:
  pull_request:
    types: [opened, synchronize, reopened, ready_for_review]

permissions:
  actions: read
  contents: read
  pull-requests: write
  security-events: write

concurrency:
  group: assize-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  review:
    # A run for a fork or for Dependabot gets no secrets, and so has no engine.
    if: >-
      !github.event.pull_request.draft && github.actor != 'dependabot[bot]' &&
      github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/cache@v4
        id: binary
        with:
          path: ~/.cargo/bin/assize
          key: assize-${{ runner.os }}-${{ runner.arch }}-${{ vars.ASSIZE_REV }}

      # This comes before the checkout, whose Cargo and rustup settings would otherwise apply.
      - name: Install assize
        if: steps.binary.outputs.cache-hit != 'true'
        env:
          URL: ${{ vars.ASSIZE_GIT_URL }}
          REV: ${{ vars.ASSIZE_REV }}
        run: cargo install --locked --git "$URL" --rev "$REV" assize

      - uses: actions/checkout@v5
        with:
          # Comments need the lines of the branch itself, and the merge base needs the history.
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false

      - name: Review
        id: review
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          TARGET: ${{ github.event.pull_request.base.sha }}
        run: |
          code=0
          assize review --base "$TARGET" --policy-from "$TARGET" --json >"$RUNNER_TEMP/assize.json" || code=$?
          echo "batch=$(jq -r '.batch // empty' "$RUNNER_TEMP/assize.json")" >>"$GITHUB_OUTPUT"
          exit "$code"

      - name: Write the reports
        id: reports
        if: ${{ !cancelled() && steps.review.outputs.batch }}
        run: |
          assize report --format markdown >>"$GITHUB_STEP_SUMMARY"
          assize report --format github >"$RUNNER_TEMP/review.json"
          assize report --format sarif >"$RUNNER_TEMP/assize.sarif"

      - name: Post the review
        if: ${{ !cancelled() && steps.reports.outcome == 'success' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh api "repos/$GITHUB_REPOSITORY/pulls/$NUMBER/reviews" --input "$RUNNER_TEMP/review.json" --silent

      # Remove this step where the repository has no code scanning.
      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() && steps.reports.outcome == 'success' }}
        with:
          sarif_file: ${{ runner.temp }}/assize.sarif
          ref: refs/pull/${{ github.event.pull_request.number }}/head
          sha: ${{ github.event.pull_request.head.sha }}
