"""Speech models: loading, adapting and exporting them."""
