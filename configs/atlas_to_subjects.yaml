# Bring the template's atlas back onto each subject's own grid, by inverting the registration.
#   warpcli run configs/atlas_to_subjects.yaml
version: 1
vars:
  data: ../sample_data                     # paths count from this file
  subject: "{data}/subjects/sub-{sub}"
  out: ../out/atlas_to_subjects
chains:
  to_template:
    - "{subject}/0GenericAffine.mat"
    - "{subject}/1Warp.nii.gz"
steps:
  atlas:
    foreach: "{data}/subjects.csv"
    input: "{data}/atlas.nii.gz"
    transform:
      - {chain: to_template, invert: true} # reversed, and each link inverted
    reference: "{subject}/T1w.nii.gz"
    interp: label                          # makes no label that the atlas lacks
    output: "{out}/sub-{sub}_atlas.nii.gz"
