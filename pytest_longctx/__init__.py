"""Long-context evals as pytest tests."""
