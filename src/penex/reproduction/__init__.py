"""The paper's experiments, as studies whose settings are fixed."""
