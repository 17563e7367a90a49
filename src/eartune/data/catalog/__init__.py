"""Public benchmarks, declared in `benchmarks.toml`, and the code that follows a declaration."""
