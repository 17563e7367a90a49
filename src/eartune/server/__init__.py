"""The HTTP server: OpenAI's audio API in front of the built-in back end."""
