# Release notes in two stages: list the changes, then write them up.
playbook: style.md
stages:
  - name: changes
    artifacts: [changes.json]
    schema: changes.schema.json
    review_focus: ["Each summary says what a user will notice"]
    success_criteria: ["Every breaking change says what to do about it"]

  - name: notes
    artifacts: [notes.md]
    checks: [[sh, covers.sh]]
    review_focus: ["The notes claim nothing that changes.json does not"]
    success_criteria: ["Breaking changes come first"]
