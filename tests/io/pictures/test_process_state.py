"""Reading a picture leaves the caller's Pillow and logging as they were."""

import logging
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from PIL import GifImagePlugin, ImageFile

import warpcli
from warpcli.io.image import ReadOptions
from warpcli.io.image_files import open_image
from warpcli.io.library_logs import caught_log

KINDS = ["png", "palette.png", "jpg", "bmp", "gif", "webp"]
PIXELS = 40 * 50


def saved(folder, kind):
    picture = PIL.Image.fromarray(np.random.default_rng(0).integers(0, 255, (40, 50, 3), np.uint8))
    # With a disposal, Pillow's GIF plugin checks the guard itself.
    (picture.quantize() if "palette" in kind else picture).save(path := folder / f"in.{kind}", disposal=2)
    return path


def test_a_first_call_leaves_the_guard_and_the_log_handlers_alone(tmp_path):
    code = (
        "import logging, sys, PIL.Image, warpcli\n"
        "PIL.Image.MAX_IMAGE_PIXELS = 12345\n"
        "warpcli.apply(sys.argv[1], ['rotate:90'])\n"
        "print(PIL.Image.MAX_IMAGE_PIXELS, logging.getLogger('imagecodecs').handlers)"
    )
    run = subprocess.run([sys.executable, "-c", code, saved(tmp_path, "png")], capture_output=True, text=True)
    assert run.stdout.split() == ["12345", "[]"], run.stderr


@pytest.mark.filterwarnings("error::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("guard", [PIXELS - 1, 10], ids=["pillow warns", "pillow refuses"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_picture_beyond_the_guard_is_read_without_a_warning(tmp_path, monkeypatch, kind, guard):
    path = saved(tmp_path, kind)
    with PIL.Image.open(path) as picture:
        colours, stored = np.asarray(picture.convert("RGB")), np.atleast_3d(np.asarray(picture))
    strategy = GifImagePlugin.LOADING_STRATEGY
    monkeypatch.setattr(PIL.Image, "MAX_IMAGE_PIXELS", guard)
    np.testing.assert_array_equal(warpcli.apply(path, ["rotate:180"]).data, np.rot90(colours, 2))
    np.testing.assert_array_equal(open_image(path, ReadOptions(keep_indices=True)).read()[0], stored)
    assert (guard, strategy) == (PIL.Image.MAX_IMAGE_PIXELS, GifImagePlugin.LOADING_STRATEGY)


@pytest.mark.parametrize("kind", KINDS)
def test_the_guard_holds_during_the_call(tmp_path, monkeypatch, kind):
    path, seen, original = saved(tmp_path, kind), set(), ImageFile.ImageFile.__init__
    guard = PIXELS if kind in ("gif", "webp") else 10

    def noting(*arguments):
        seen.add(PIL.Image.MAX_IMAGE_PIXELS)
        original(*arguments)

    monkeypatch.setattr(ImageFile.ImageFile, "__init__", noting)
    monkeypatch.setattr(PIL.Image, "MAX_IMAGE_PIXELS", guard)
    open_image(path).read()
    assert seen == {guard}


@pytest.mark.parametrize("name", ["in.png", "in.bmp"])
def test_a_header_is_opened_once(tmp_path, monkeypatch, name):
    PIL.Image.new("L", (4, 4)).save(path := tmp_path / name)
    opened, original = [], Path.open
    monkeypatch.setattr(Path, "open", lambda file, *rest: opened.append(file) or original(file, *rest))
    monkeypatch.delattr(PIL.Image, "open")
    open_image(path)
    assert opened == [path]


def test_a_library_logs_as_usual_outside_a_read(caplog):
    with caught_log("imagecodecs") as caught:
        logging.getLogger("imagecodecs").warning("inside")
    logging.getLogger("imagecodecs").warning("outside")
    assert ([record.message for record in caplog.records], len(caught)) == (["outside"], 1)
