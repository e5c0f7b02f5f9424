"""Write small DICOM series with pydicom, for the tests."""

from pathlib import Path

import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate
from scipy.spatial.transform import Rotation

PATIENT = {
    "PatientName": "ROE^JANE",
    "PatientID": "MRN77421",
    "PatientBirthDate": "19310405",
    "InstitutionName": "Saint Elsewhere",
    "SeriesDescription": "Jane Roe follow-up",
}
# Rows are the directions of the columns' index, the rows' index and the normal, in LPS.
OBLIQUE = Rotation.from_euler("xyz", (70, 12, -25), degrees=True).as_matrix().T
ORIGIN, PIXEL, GAP = np.array([-31.5, 12.25, 80.0]), (0.5, 0.75), 2.5
ENCODERS = {
    uid.JPEGLosslessSV1: lambda plane: imagecodecs.jpeg8_encode(plane, lossless=True, bitspersample=16),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda plane: imagecodecs.jpeg2k_encode(plane, codecformat="j2k", reversible=True),
}
SYNTAXES = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.RLELossless]
SYNTAXES += ENCODERS


def samples(shape=(5, 12, 10)):
    """Twelve-bit values as `[slice, row, column]`."""
    return np.random.default_rng(3).integers(0, 4096, shape).astype(np.uint16)


def text(numbers):
    return [f"{number:.6f}" for number in np.ravel(numbers)]


def dataset(planes, syntax=uid.ExplicitVRLittleEndian, series=7, kind=uid.CTImageStorage):
    """A file that holds these `[frame, row, column]` samples, and does not yet place them."""
    made = Dataset()
    made.file_meta = FileMetaDataset()
    made.SOPClassUID, made.SOPInstanceUID = kind, uid.generate_uid(entropy_srcs=[str(planes.sum())])
    made.update(PATIENT)
    made.Modality, made.SeriesNumber, made.SeriesInstanceUID = "CT", series, f"2.25.100{series}"
    made.Rows, made.Columns = planes.shape[1:]
    made.SamplesPerPixel, made.PhotometricInterpretation = 1, "MONOCHROME2"
    made.BitsAllocated, made.BitsStored, made.HighBit = 16, 12, 11
    made.PixelRepresentation = int(planes.dtype.kind == "i")
    if len(planes) > 1:
        made.NumberOfFrames = len(planes)
    made.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian if syntax == uid.RLELossless else syntax
    if syntax in ENCODERS:
        made.add_new("PixelData", "OB", encapsulate([bytes(ENCODERS[syntax](plane)) for plane in planes], 2))
    else:
        order = ">" if syntax == uid.ExplicitVRBigEndian else "<"
        made.add_new("PixelData", "OW", planes.astype(planes.dtype.newbyteorder(order)).tobytes())
    if syntax == uid.RLELossless:
        made.compress(syntax, encoding_plugin="pydicom", generate_instance_uid=False)
    return made


def write_series(folder, planes=None, *, step=GAP * OBLIQUE[2], change=lambda z, made: None, **options):
    """Write one file a slice, under names that are out of order. Return them in the slices' order."""
    planes, paths = samples() if planes is None else planes, []
    Path(folder).mkdir(parents=True, exist_ok=True)
    for z, name in enumerate(np.random.default_rng(1).permutation(len(planes))):
        made = dataset(planes[z : z + 1], **options)
        made.InstanceNumber, made.SliceThickness = z + 1, GAP
        made.ImagePositionPatient, made.ImageOrientationPatient = text(ORIGIN + z * step), text(OBLIQUE[:2])
        made.PixelSpacing, made.RescaleSlope, made.RescaleIntercept = text(PIXEL[::-1]), 1, -1024
        change(z, made)
        paths.append(Path(folder, f"IM{made.SeriesNumber}{name:03}"))
        made.save_as(paths[-1], enforce_file_format=True)
    return paths


def write_enhanced(path, planes, order, **options):
    """Write one file whose frames are these slices in `order`, each with a slope of its own."""

    def item(**attributes):
        made = Dataset()
        made.update(attributes)
        return [made]

    made = dataset(planes[order], kind=uid.EnhancedCTImageStorage, **options)
    made.SharedFunctionalGroupsSequence = item(
        PlaneOrientationSequence=item(ImageOrientationPatient=text(OBLIQUE[:2])),
        PixelMeasuresSequence=item(PixelSpacing=text(PIXEL[::-1]), SliceThickness=1),
    )
    made.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=text(ORIGIN + z * GAP * OBLIQUE[2])),
            PixelValueTransformationSequence=item(RescaleSlope=z + 0.5, RescaleIntercept=-z),
        )[0]
        for z in order
    ]
    made.save_as(path, enforce_file_format=True)


def ras_from_index(step=GAP * OBLIQUE[2]):
    columns = np.column_stack([OBLIQUE[0] * PIXEL[0], OBLIQUE[1] * PIXEL[1], step, ORIGIN])
    return np.diag([-1.0, -1, 1, 1]) @ np.vstack([columns, [0, 0, 0, 1]])
