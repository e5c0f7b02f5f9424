# Undo a series' head motion and carry it to the template, interpolating each frame once.
#   warpcli run configs/series_with_motion.yaml
version: 1
vars:
  data: ../sample_data                     # paths count from this file
  subject: "{data}/subjects/sub-{sub}"
  out: ../out/series_with_motion
chains:
  to_template:
    - "{subject}/0GenericAffine.mat"
    - "{subject}/1Warp.nii.gz"
steps:
  bold:
    input: "{subject}/bold.nii.gz"         # {sub} captures the subjects that have a series
    transform:
      - "{subject}/motion.txt"             # one matrix for each frame
      - chain: to_template
    reference: "{data}/template.nii.gz"
    padding: cutoff
    dtype: float32
    output: "{out}/sub-{sub}_bold.nii.gz"
    coverage: "{out}/sub-{sub}_mask.nii.gz"  # the voxels that every frame covers
