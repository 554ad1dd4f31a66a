"""The benchmarks. Run them with scripts/bench."""
