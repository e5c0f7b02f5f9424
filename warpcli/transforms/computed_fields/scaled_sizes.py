"""Tell a flow that was made for an image at another resolution, as networks and pyramids make them."""

from collections.abc import Sequence

# Nearer sizes are those of a crop, or of padding.
_LEAST_SCALE = 1.2
# A network pads a picture to a multiple of its stride, which adds this many samples to its flow at most.
_ROUNDING = 1
# The sides of a network's input are multiples of this.
_STRIDE = 8
_MOST_STRETCH = 3


def _paired_sizes(image: Sequence[int], flow: Sequence[int]) -> list[tuple[int, int]]:
    """A depth that both share is left out, since a network may scale only within the slices."""
    pairs = list(zip(image, flow, strict=False))
    if len(pairs) == 3 and image[2] == flow[2]:
        pairs.pop()
    return pairs


def scale_between(image: Sequence[int], flow: Sequence[int]) -> float | None:
    """Return how many times as large the image is, if one factor explains both sizes. Depth may stay."""
    pairs = _paired_sizes(image, flow)
    large, small = max(pairs)
    scale = large / small
    if 1 / _LEAST_SCALE < scale < _LEAST_SCALE:
        return None
    slack = _ROUNDING * max(scale, 1)
    # The longest side is rounded too.
    fits = all(abs(a - b * scale) <= slack * (1 + a / large) and a != b for a, b in pairs)
    return scale if fits else None


def may_be_stretched(image: Sequence[int], flow: Sequence[int]) -> bool:
    """Whether a network might resize or pad the image to the flow's size, in other proportions."""
    pairs = _paired_sizes(image, flow)
    scales = [a / b for a, b in pairs]
    # A strip that keeps one side is a crop.
    if any(a == b or b % _STRIDE for a, b in pairs) or max(scales) > _MOST_STRETCH * min(scales):
        return False
    return max(scales) >= _LEAST_SCALE or max(scales) <= 1 / _LEAST_SCALE


def rescaling_advice(image: Sequence[int], flow: Sequence[int]) -> str:
    return (
        f"If it was made at another resolution, add ,resize to resize it to {'x'.join(map(str, image))}, and "
        "give it no target of its own size; or first resize the image "
        f"(warpcli resize --shape {','.join(map(str, flow))})."
    )
