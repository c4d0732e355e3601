"""A study chooses which group of cases to measure next."""
