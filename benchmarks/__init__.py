"""Speed, measured. ``make bench`` runs these and stores the tables that the book quotes."""
