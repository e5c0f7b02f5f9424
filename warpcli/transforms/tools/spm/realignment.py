"""The `NAME.mat` in which SPM's Realign leaves a placement for each frame of `NAME.nii`."""

from dataclasses import replace

from warpcli.geometry.matrices import inverse
from warpcli.io.image_files import open_image
from warpcli.io.volumes import NIFTI
from warpcli.io.volumes.spm_sidecar import frame_placements
from warpcli.transforms.files.matrices import matrix_link
from warpcli.transforms.link import Link
from warpcli.transforms.syntax import Transform


def read_realignment(spec: Transform) -> Link | None:
    """Return the link that moves each frame from its header's place to its own; None for another `.mat`."""
    path = spec.file()
    beside = (path.with_suffix(extension) for extension in (".nii", *NIFTI.extensions))
    if not (series := next((name for name in beside if name.is_file()), None)):
        return None
    image = open_image(series)
    if not (placements := frame_placements(path, image)):
        return None
    matrices = [image.grid.world_from_index @ inverse(own, spec.name) for own in placements]
    return replace(matrix_link(spec, matrices), source=image.grid, stays=True)
