"""The long runs behind the shipped weights and results. ``flexibit reproduce`` remakes them."""
