- id: assize
  name: assize
  description: Reviews what is not yet committed, and stops the commit on NO-GO or an incomplete review.
  entry: assize review --base HEAD
  language: rust
  pass_filenames: false
  always_run: true
  stages: [pre-commit]
  minimum_pre_commit_version: "3.2.0"

- id: assize-push
  name: assize
  description: Reviews the current branch, and stops the push on NO-GO or an incomplete review.
  entry: assize review
  language: rust
  pass_filenames: false
  always_run: true
  stages: [pre-push]
  minimum_pre_commit_version: "3.2.0"
