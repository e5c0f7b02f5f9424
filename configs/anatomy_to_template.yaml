# Carry a subject's surface, tractogram and landmarks to the template, by the chain that moves its scan.
#   warpcli run configs/anatomy_to_template.yaml
version: 1
vars:
  subject: ../sample_data/subjects/sub-01  # paths count from this file
  out: ../out/anatomy_to_template
defaults:
  transform:
    - "{subject}/0GenericAffine.mat"
    - "{subject}/1Warp.nii.gz"
steps:
  scan:
    input: "{subject}/T1w.nii.gz"
    output: "{out}/T1w.nii.gz"
  shapes:
    command: points
    input: ["{subject}/*.surf.gii", "{subject}/*.tck", ../sample_data/landmarks.csv]
    output: "{out}/{stem}{ext}"            # each keeps its format
