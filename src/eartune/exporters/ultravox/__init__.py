"""A composed model in Ultravox's architecture, which vLLM and llama.cpp serve."""
