"""What a GPU's architecture implies, for compiling where no driver can be asked.

The build makes the C runner's table from these rows, so keep each on one line.
"""

# By compute capability: the KiB of shared memory that one block may have, and the dense 16-bit
# flops of an SM in one clock, which is 0 where the cards of one capability differ.
ARCHITECTURES = {
    70: (96, 0),
    75: (64, 0),
    80: (163, 2048),
    86: (99, 0),
    87: (163, 0),
    89: (99, 0),
    90: (227, 4096),
    100: (227, 8192),
    103: (227, 8192),
    120: (99, 0),
    121: (99, 0),
    # Any other. Too much does no harm, since the runner on the GPU has the driver's figure.
    0: (227, 0),
}
