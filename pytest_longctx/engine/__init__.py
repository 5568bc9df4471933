"""Concurrency, retries, budget and journal."""
