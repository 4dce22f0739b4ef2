name: review
on: pull_request
permissions:
  contents: read
  pull-requests: write
jobs:
  review:
    runs-on: ubuntu-24.04
    steps:
      # This checks out the merge of the request, whose first parent is the target branch.
      - uses: actions/checkout@v4
        with: {fetch-depth: 2, persist-credentials: false}
      - uses: cue-lang/setup-cue@v1.0.1
        with: {version: v0.17.1}
      - run: cargo install --locked --git "$REPOSITORY" --bin flux-cue cue-controller
        env:
          REPOSITORY: ${{ vars.CUE_CONTROLLER_REPOSITORY }}
      - name: Vet
        run: flux-cue vet --all -o github
      - name: Diff
        if: ${{ !cancelled() }}
        # Exit code 1 only says that something changes.
        run: |
          flux-cue diff --all --base HEAD^1 -o markdown > "$RUNNER_TEMP/diff.md" || test $? = 1
      - name: Post the diff
        if: ${{ !cancelled() }}
        run: |
          cat "$RUNNER_TEMP/diff.md" >> "$GITHUB_STEP_SUMMARY"
          if [ -s "$RUNNER_TEMP/diff.md" ] && [ "$IS_FORK" = false ]; then
            gh pr comment "$NUMBER" --edit-last --create-if-none --body-file "$RUNNER_TEMP/diff.md"
          fi
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
          IS_FORK: ${{ github.event.pull_request.head.repo.full_name != github.repository }}
