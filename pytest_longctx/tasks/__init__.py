"""The kinds of item: each turns a spec and a cell into a probe."""
