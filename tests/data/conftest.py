from real_speech import an4, clips, manifest  # noqa: F401
