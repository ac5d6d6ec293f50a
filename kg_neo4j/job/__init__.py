"""A run, from the database to the database."""
