# Undo a series' head motion and EPI distortion, and carry it to the template, in one interpolation.
#   warpcli run configs/bold_with_field_map.yaml
version: 1
vars:
  data: ../sample_data                     # paths count from this file
  subject: "{data}/subjects/sub-{sub}"
  out: ../out/bold_with_field_map
steps:
  bold:
    input: "{subject}/epi.nii.gz"          # epi.json gives the phase encoding and the readout time
    transform:
      - "{subject}/motion.txt"             # one matrix for each frame
      - "fieldmap:{subject}/fieldmap.nii.gz"  # in Hz, on the still head, so it follows the motion
      - "{subject}/0GenericAffine.mat"
      - "{subject}/1Warp.nii.gz"
    reference: "{data}/template.nii.gz"
    spacing: input                         # the template's field of view, at the series' voxel size
    interp: bspline
    dtype: float32
    output: "{out}/sub-{sub}_bold.nii.gz"
    coverage: "{out}/sub-{sub}_mask.nii.gz"  # the voxels that every frame covers
