"""Volumes that are placed in a scanner, and nibabel's images. They are indexed `[x, y, z, t, c]`."""

from warpcli.io.family import PLACE_AND_SIZE, Family
from warpcli.runtime.lazy_module import LazyModule

_nifti, _mgh = LazyModule(f"{__name__}.nifti"), LazyModule(f"{__name__}.mgh")
_minc, _brik = LazyModule(f"{__name__}.minc"), LazyModule(f"{__name__}.afni_brik")
_metaimage, _mif = LazyModule(f"{__name__}.metaimage"), LazyModule(f"{__name__}.mif")
_sidecar = LazyModule(f"{__name__}.spm_sidecar")

NIFTI = Family(
    (".nii.gz", ".nii", ".hdr.gz", ".img.gz", ".hdr", ".img"),
    _nifti.read,
    _nifti.write,
    _nifti.check,
    keeps=_nifti.keeps,
    read_header=_nifti.read_header,
    check_beside=_sidecar.warn_of_realignment,
    uncompressed=(".nii", ".img"),
    with_compression=(".nii.gz", ".hdr.gz", ".img.gz"),
    holds_transforms=True,
    holds_scaling=True,
    holds_voxel_size=True,
)
MGH = Family(
    (".mgz", ".mgh"),
    _mgh.read,
    _mgh.write,
    _mgh.check,
    keeps=lambda path, image: (*PLACE_AND_SIZE, "label_table"),
    read_header=_mgh.read_header,
    uncompressed=(".mgh",),
    with_compression=(".mgz",),
    holds_transforms=True,
    holds_voxel_size=True,
)
MINC = Family(
    (".mnc", ".mnc.gz"), _minc.read, None, fields_of="minc", holds_transforms=True, holds_voxel_size=True
)
AFNI_BRIK = Family(
    (".head", ".brik", ".brik.gz"),
    _brik.read,
    None,
    fields_of="afni",
    holds_transforms=True,
    holds_voxel_size=True,
)
METAIMAGE = Family(
    (".mha", ".mhd"),
    _metaimage.read,
    _metaimage.write,
    _metaimage.check,
    keeps=lambda path, image: PLACE_AND_SIZE,
    fields_of="itk",
    with_compression=(".mha", ".mhd"),
    holds_transforms=True,
    holds_voxel_size=True,
)
MIF = Family(
    (".mif.gz", ".mif"),
    _mif.read,
    _mif.write,
    _mif.check,
    keeps=lambda path, image: (*PLACE_AND_SIZE, "gradients"),
    fields_of="mrtrix",
    uncompressed=(".mif",),
    with_compression=(".mif.gz",),
    holds_transforms=True,
    holds_voxel_size=True,
)
