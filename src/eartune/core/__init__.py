"""Records, errors and file plumbing that every other folder shares."""
