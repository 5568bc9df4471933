"""Renders an analysis for each place where a team looks. Nothing here computes a metric."""
