"""Size limits that let absurd input be refused quickly, set well above real use.

Images are limited by memory alone, but for a Zarr array, whose metadata may claim any size at no cost.
"""

from warpcli.errors import InputError

# A text file of matrices or b-vectors; and one of ITK or elastix, where a fine spline has tens of megabytes.
MOST_MATRIX_BYTES = 20_000_000
MOST_SPLINE_BYTES = 500_000_000
# Of a grid that a transform states: beyond any image, and small enough that sizes multiply without overflow.
LONGEST_SIDE = 1 << 20
# Ten times the largest volumes of electron microscopy.
MOST_ZARR_SAMPLES = 10**16
LONGEST_ZARR_SIDE = 2**31 - 1
MOST_LINKS = 1_000
MOST_JOBS = 2_000_000
# A pipeline with its YAML aliases written out; with its variables and defaults too; and a single value.
MOST_PIPELINE_CHARACTERS = 1_000_000
MOST_EXPANDED_CHARACTERS = 10_000_000
MOST_VALUE_CHARACTERS = 20_000
# Of lists and mappings, of variables in variables, and of chains in chains.
DEEPEST_NESTING = 32


def check_links(count: int) -> None:
    if count > MOST_LINKS:
        raise InputError(
            f"The chain has {count:,} links; it may have {MOST_LINKS:,}.",
            hint="Links act one after another. Give a transform for each frame as one file or folder.",
        )
