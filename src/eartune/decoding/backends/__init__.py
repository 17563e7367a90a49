"""What computes the tokens: torch in this process, or a server with the OpenAI API."""
