"""Ways to initialize a new connector before the LLM is run."""
