"""One run of an engine for `tunectl compare`, which starts it. See docs/engines/compare.md."""
