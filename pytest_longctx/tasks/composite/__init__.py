"""What the kinds that ask for more than one look-up have in common."""
