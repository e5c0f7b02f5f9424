"""Find the whole image of which an OME-TIFF that is marked `BinaryOnly` is one part."""

import os
from pathlib import Path
from xml.etree import ElementTree

from tifffile import TiffFile

from warpcli.errors import InputError
from warpcli.io.read_errors import reading
from warpcli.runtime.context import warn
from warpcli.runtime.files_read import note_read


def xml_of_whole(path: Path, file: TiffFile) -> str | None:
    """Return the OME-XML that describes the images in which a part has planes; None for any other TIFF."""
    if "BinaryOnly" not in (text := file.ome_metadata or ""):
        return None
    part = ElementTree.fromstring(text)
    if (mark := part.find("{*}BinaryOnly")) is None:
        return None
    source = path.parent / mark.get("MetadataFile", "")
    if source.is_dir() or not os.path.lexists(source):
        note_read(source)
        warn(
            "damage",
            f"{path} is part of a multi-file OME-TIFF, and its metadata file {source} is not there. Only "
            "its own pages are read, as slices with no voxel size. Put that file beside it.",
        )
        return None
    root = _root_of(source)
    if not _keep_images_of(root, path.name, part.get("UUID")):
        raise InputError(
            f"{path} is part of a multi-file OME-TIFF, but its metadata file {source} does not list it.",
            hint="Put the metadata file that was written with it beside it.",
        )
    # tifffile takes the root's UUID for that of the file that it has open.
    root.set("UUID", part.get("UUID", ""))
    return ElementTree.tostring(root, "unicode")


def _root_of(source: Path) -> ElementTree.Element:
    """Parse a companion file, or the TIFF that holds a set's metadata. Every plane gets its file's path."""
    with reading(source, "the metadata of a multi-file OME-TIFF"):
        if source.suffix.lower() in (".ome", ".xml"):
            root = ElementTree.parse(source).getroot()
        else:
            with TiffFile(source) as file:
                root = ElementTree.fromstring(file.ome_metadata or "")
    for planes in root.iterfind(".//{*}TiffData"):
        if (uuid := planes.find("{*}UUID")) is None:
            uuid = ElementTree.SubElement(planes, planes.tag.replace("TiffData", "UUID"))
            uuid.text = root.get("UUID")
        uuid.set("FileName", str(source.absolute().parent / uuid.get("FileName", source.name)))
    return root


def _keep_images_of(root: ElementTree.Element, name: str, own: str | None) -> bool:
    """Remove the images that lie wholly in other files, such as other wells. Return whether any is left."""
    for image in root.findall("{*}Image"):
        files = image.iterfind(".//{*}TiffData/{*}UUID")
        if not any(uuid.text == own if own else Path(uuid.attrib["FileName"]).name == name for uuid in files):
            root.remove(image)
    return root.find("{*}Image") is not None
