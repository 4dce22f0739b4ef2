review:
  image: rust:1
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  before_script:
    - curl -fsSL https://github.com/cue-lang/cue/releases/download/v0.17.1/cue_v0.17.1_linux_amd64.tar.gz | tar -xz -C /usr/local/bin cue
    - curl -fsSL https://github.com/kubernetes-sigs/kustomize/releases/download/kustomize%2Fv5.8.1/kustomize_v5.8.1_linux_amd64.tar.gz | tar -xz -C /usr/local/bin
    - cargo install --locked --git "$CUE_CONTROLLER_REPOSITORY" --bin flux-cue cue-controller
    - git fetch --depth 1 origin "$CI_MERGE_REQUEST_DIFF_BASE_SHA"
  script:
    - flux-cue vet --all || verdict=$?
    # Exit code 1 only says that something changes, and vet has reported what makes it 2.
    - flux-cue diff --all --base "$CI_MERGE_REQUEST_DIFF_BASE_SHA" -o markdown > /tmp/diff.md || test -s /tmp/diff.md
    - >
      curl -fsS -o /dev/null --header "PRIVATE-TOKEN: $REVIEW_TOKEN" --data-urlencode body@/tmp/diff.md
      "$CI_API_V4_URL/projects/$CI_MERGE_REQUEST_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes"
    - exit "${verdict:-0}"
