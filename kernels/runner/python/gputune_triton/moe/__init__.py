"""Tunes the mixture-of-experts kernel of an installed vLLM or SGLang."""
