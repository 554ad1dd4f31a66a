# This repository's settings for assize. They are laid over the built-in ones and your own.
# `assize doctor` shows which levels work. Keys that run a program or name a server count only
# after `assize trust`.

roles:
  review:
    # Seconds that one attempt may take.
    timeout: 900
    # Changed files to list as skipped.
    # exclude: ["fixtures/**"]
    # A command that must pass before a fix is applied.
    # verify: ["make", "test"]

# `levels` replaces the built-in chain whole. An agent moves up a level when its own fails.
# levels:
#   L1: {engine: claude, model: sonnet}
#   L2: {engine: claude, model: opus}
