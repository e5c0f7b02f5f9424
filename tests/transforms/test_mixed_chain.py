"""Files of several tools share one chain, each in its own convention."""

import nibabel
import numpy as np
import SimpleITK as sitk
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

import warpcli


def rigid(degrees, shift):
    return from_matvec(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), shift)


def test_flirt_itk_and_mrtrix_matrices_compose(engine, tmp_path):
    # Left-handed, so that FSL's millimetres are the indices times the voxel size.
    world_from_index = from_matvec(np.diag([-2.0, 2, 2]), [24, -20, -22])
    fsl_from_world = np.diag([2.0, 2, 2, 1]) @ np.linalg.inv(world_from_index)
    world = apply_affine(world_from_index, np.moveaxis(np.indices((24, 22, 20)), 0, -1))
    # Linear interpolation is exact on a ramp.
    slopes = np.array([1.0, 3, -2])
    ramp = tmp_path / "ramp.nii"
    nibabel.save(nibabel.Nifti1Image(world @ slopes, world_from_index), ramp)

    flirt, mrtrix = rigid([3, -2, 4], [1, -2, 1]), rigid([-4, 5, 2], [2, 1, -1])
    itk = sitk.Euler3DTransform((1, 2, 3), 0.05, -0.08, 0.06, (1, -1, 2))
    np.savetxt(tmp_path / "flirt.mat", flirt)
    sitk.WriteTransform(itk, tmp_path / "itk.tfm")
    np.savetxt(tmp_path / "mrtrix.txt", mrtrix)
    chain = [f"fsl:{tmp_path}/flirt.mat,target={ramp}", tmp_path / "itk.tfm", f"mrtrix:{tmp_path}/mrtrix.txt"]

    middle, to_lps = np.s_[9:15, 8:14, 7:13], np.array([-1, -1, 1])
    pulled = apply_affine(mrtrix, world[middle].reshape(-1, 3))
    pulled = np.array([itk.TransformPoint(point) for point in pulled * to_lps]) * to_lps
    pulled = apply_affine(np.linalg.inv(flirt @ fsl_from_world) @ fsl_from_world, pulled)
    result = warpcli.apply(ramp, chain, reference=ramp, padding="border", **engine)
    np.testing.assert_allclose(result.data[middle].ravel(), pulled @ slopes, atol=1e-4)
