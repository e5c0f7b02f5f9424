"""Turn a camera's calibration into the map of `cv2.undistort`, from ideal pixels to the picture's."""

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid, show_shape
from warpcli.geometry.maps import MapLike
from warpcli.geometry.matrices import Array, affine, embed, inverse, rotation
from warpcli.transforms.link import Ends, Link, ReadContext
from warpcli.transforms.syntax import Transform
from warpcli.transforms.tools.lens.camera_files import Camera, read_camera
from warpcli.transforms.tools.lens.distortion import Distortion

_COUNTS = {"pinhole": (4, 5, 8, 12, 14), "fisheye": (4,)}
_DOMAIN_NODES = 128
_NO_PICTURE = Grid.of_samples((1, 1))


def _model(spec: Transform, camera: Camera) -> str:
    model: str = spec.options.get("model") or camera.model or "pinhole"
    if camera.model not in (None, model):
        raise InputError(f"{spec.name} says that it is a {camera.model} camera.", f"Leave out model={model}.")
    if (count := len(camera.coefficients)) not in _COUNTS[model]:
        raise InputError(
            f"{spec.name} has {count} distortion coefficients, which is not a {model} camera's number.",
            hint="A pinhole camera has 4, 5, 8, 12 or 14, and a fisheye has 4.",
        )
    return model


def _tilt(about_x: float, about_y: float) -> Array:
    """The homography onto a tilted sensor, as in a Scheimpflug camera."""
    turn = rotation(1, -about_y) @ rotation(0, -about_x)
    projection = np.array([[turn[2, 2], 0, -turn[0, 2]], [0, turn[2, 2], -turn[1, 2]], [0, 0, 1]])
    return embed(projection @ turn, 2)


def _require_size(spec: Transform, camera: Camera, source: Grid) -> None:
    # One sample stands in where points are moved, or the file is described, with no picture named.
    if camera.size and source.sizes not in (camera.size, _NO_PICTURE.sizes):
        turned = " It may be turned by its EXIF orientation." * (source.sizes == camera.size[::-1])
        raise InputError(
            f"{spec.name} is for pictures of {show_shape(camera.size)}, not {show_shape(source.sizes)}.",
            hint=f"Give the picture as it was taken, or scale the file's size and camera matrix.{turned}",
        )


def read(spec: Transform, context: ReadContext) -> Link:
    camera = read_camera(spec.file())
    model = _model(spec, camera)
    plane_from_ideal = inverse(embed(camera.matrix, 2), spec.name)
    # OpenCV heeds a skew only in the undistorted picture's matrix.
    pixel_from_plane = affine(camera.matrix.diagonal()[:2], camera.matrix[:2, 2])
    coefficients = np.pad(camera.coefficients, (0, 14 - len(camera.coefficients)))
    picture = None
    if camera.size:
        steps = affine(np.maximum(np.subtract(camera.size, 1), 1) / (_DOMAIN_NODES - 1))
        picture = Grid.in_world((_DOMAIN_NODES,) * 2, plane_from_ideal @ steps)
    fisheye = model == "fisheye"
    distortion = Distortion(coefficients[: 4 if fisheye else 12], fisheye, picture, spec.name)
    pixel_from_lens = pixel_from_plane @ _tilt(*coefficients[12:])

    def maps(ends: Ends) -> list[MapLike]:
        source = ends.assumed["source"] or ends.assumed["target"] or _NO_PICTURE
        target = ends.assumed["target"] or source
        _require_size(spec, camera, source)
        return [
            plane_from_ideal @ target.index_from_world,
            distortion,
            source.world_from_index @ pixel_from_lens,
        ]

    facts = {
        "model": model,
        "picture_size": camera.size and list(camera.size),
        "camera_matrix": camera.matrix.tolist(),
        "coefficients": camera.coefficients.tolist(),
    }
    return Link("lens", "lens distortion", maps, 2, facts=facts, needs_no_size=True)
