"""Tokenizers, padding and token-exact assembly."""
