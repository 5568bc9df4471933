"""Runs suites against a model: the engine draws what the analysis asks for."""
