# Renames a database column: plan it, move the data in two passes, then announce it.
stages:
  - name: plan
    artifacts: [plan.md]
    methodology: method.md#plan
    checklist:
      - The plan names every reader of the old column
      - The plan says how to roll back

  - name: migrate
    artifacts: [sql/]
    methodology: method.md#migrate
    checklist:
      - No statement drops the old column
    units:
      - name: add
        artifacts: [sql/1-add.sql]
        checklist:
          - {item: The new column allows null, methodology-ref: "method.md#migrate"}
      - name: backfill
        artifacts: [sql/2-backfill.sql]
        checks: [[grep, -q, WHERE, sql/2-backfill.sql]]
        checklist:
          - {item: The backfill can be run twice, methodology-ref: "method.md#migrate"}

  - name: announce
    artifacts: [announcement.md]
    methodology: method.md#announce
    checklist:
      - The announcement gives the day on which the old column goes
