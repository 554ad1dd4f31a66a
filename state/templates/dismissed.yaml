# Findings that were rejected or deferred, one a line. Commit this file to share the decisions.
# Delete a line to have its finding raised again.
entries:
