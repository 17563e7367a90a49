"""Statistics for each row, and the bootstrap over them."""
