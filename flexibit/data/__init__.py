"""Episodes, what they are made of, and the readers that make them."""
