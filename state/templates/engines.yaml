# This repository's settings for assize. They are laid over the built-in ones and your own.
# Engines and levels belong in your own file, which `assize init` names. A key here that runs a
# program or names a server counts only after `assize trust`.

roles:
  review:
    # Seconds that one attempt may take.
    timeout: 900
    # Changed files to list as skipped.
    # exclude: ["fixtures/**"]
    # A command that must pass before a fix is applied.
    # verify: ["make", "test"]
