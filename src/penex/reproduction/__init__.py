"""The paper's experiments, as runs whose settings are fixed."""
