# Your own settings for assize, for every repository. They name each place that your code may go.
# With no `levels` here, that is whichever of the built-in engines you have. `assize doctor` shows them.

# engines:
#   local: {kind: openai, base_url: "http://127.0.0.1:8080/v1"}

# `levels` replaces the built-in chain whole. An agent moves up a level when its own fails.
# levels:
#   L1: {engine: claude, model: sonnet}
#   L2: {engine: claude, model: opus}
