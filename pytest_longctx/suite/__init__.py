"""Suite files to validated specs."""
