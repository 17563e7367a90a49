"""What is known of each family without loading it."""
