"""Write the `.mif` files in this folder, and what MRtrix (3.0.3) makes of them and of warpcli's.

Run it with MRtrix on the PATH. Each `NAME.nii.gz` is MRtrix's reading of `NAME.mif`.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy.spatial.transform import Rotation

import warpcli

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1]))

from helpers import homogeneous, nifti  # noqa: E402

READ = {
    "flipped.mif": "-strides -1,-2,3,4 -datatype int16be -grad grad.txt",
    "frames-fastest.mif": "-strides 3,-4,2,1 -datatype float32",
    "frames-backwards.mif.gz": "-strides -2,1,3,-4 -datatype uint16 -scaling -3,0.5",
    "frames-between.mif.gz": "-strides 1,4,-3,2 -datatype float64be",
    "complex.mif": "-strides 2,-1,3 -datatype cfloat32 -coord 3 0 -axes 0,1,2",
    "bits.mif": "-strides -3,1,2 -datatype bit -coord 3 0 -axes 0,1,2",
}


def run(command):
    subprocess.run([*command.split(), "-quiet", "-force"], check=True)


def stem(name):
    return name.partition(".")[0]


def main(scratch):
    rng = np.random.default_rng(0)
    turn = Rotation.from_euler("xyz", [8, -12, 15], degrees=True).as_matrix()
    data = rng.integers(0, 40, (5, 4, 3, 4)) * rng.integers(0, 2, (5, 4, 3, 4))
    nib.save(
        nifti(data.astype(np.float32), homogeneous(turn * (2, 2.5, 3), (-4, -3, -2))), scratch / "in.nii"
    )
    np.savetxt(
        "grad.txt", [[0, 0, 0, 0], [0.6, 0.8, 0, 1000], [0, 0.6, -0.8, 1000], [0.8, 0, 0.6, 2000]], "%g"
    )
    # By a relative name, which is what the header's history records.
    Path("in.nii").symlink_to(scratch / "in.nii")
    for name, options in READ.items():
        run(f"mrconvert in.nii {name} {options}")
        run(f"mrconvert {name} {stem(name)}.nii.gz -strides 1,2,3,4")
    Path("in.nii").unlink()

    rigid = homogeneous(Rotation.from_euler("xyz", [20, 5, -30], degrees=True).as_matrix(), (1, -1, 0.5))
    np.savetxt("rigid.txt", rigid)
    run(f"mrtransform flipped.mif -linear rigid.txt -reorient_fod no {scratch}/moved.mif")
    run(f"mrinfo {scratch}/moved.mif -export_grad_mrtrix turned-grad.txt")
    run(f"mrinfo flipped.mif -export_grad_fsl exported.bvec {scratch}/bval")
    run("transformconvert rigid.txt flipped.mif frames-fastest.mif flirt_import from-flirt.txt")

    warpcli.apply("flipped.mif", "mrtrix:rigid.txt", "ours.mif", header_only=True, overwrite=True)
    run("mrconvert ours.mif ours.nii.gz -export_grad_mrtrix ours-grad.txt")
    warpcli.convert(
        "our-warp.mif", "mrtrix:rigid.txt", to="mrtrix", field=True, target="bits.mif", overwrite=True
    )
    run("mrconvert our-warp.mif our-warp.nii.gz -strides 1,2,3,4")
    for name in ("turned-grad.txt", "from-flirt.txt", "ours-grad.txt"):
        np.savetxt(name, np.loadtxt(name), "%.10g")


if __name__ == "__main__":
    os.chdir(HERE)
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
