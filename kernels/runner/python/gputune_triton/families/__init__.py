"""Kernels that an engine launches with a config from a table of their own.

A family is one module here, which defines a `family.Family`, and its line in FAMILIES.
"""

# By the name that a manifest gives to run.sh: the module, and the class in it.
FAMILIES = {
    "ssu": ("ssu", "StateUpdate"),
    "lora_shrink": ("lora", "Shrink"),
    "lora_expand": ("lora", "Expand"),
}
