"""What a checkpoint's files say, read without torch."""
