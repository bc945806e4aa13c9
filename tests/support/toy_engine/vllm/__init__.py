"""A small engine that is laid out like vLLM, for testing the Triton runner without a release."""

raise ImportError("like a real engine without its dependencies, this cannot be imported")
