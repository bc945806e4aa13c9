"""4-bit codes, and the words that checkpoints keep them in."""

import torch

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
AWQ_ORDER = 0, 2, 4, 6, 1, 3, 5, 7


def into_words(nibbles, axis=-1, order=range(8)):
    """Puts each eight along `axis` into an int32, with the order[i]-th at bit 4i."""
    eights = nibbles.movedim(axis, -1).unflatten(-1, (-1, 8))[..., list(order)].to(torch.uint8)
    pairs = (eights[..., ::2] | eights[..., 1::2] << 4).contiguous()
    return pairs.view(torch.int32)[..., 0].movedim(-1, axis).contiguous()


def from_words(words, axis=-1, order=range(8)):
    """The inverse, which also takes the words' bytes."""
    pairs = words.movedim(axis, -1).flatten().view(torch.uint8)
    eights = torch.stack([pairs & 15, pairs >> 4], -1).view(-1, 8)
    nibbles = eights[:, [order.index(place) for place in range(8)]]
    return nibbles.view(*words.movedim(axis, -1).shape[:-1], -1).movedim(-1, axis)
