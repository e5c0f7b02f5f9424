# Carry each subject's scan and labels to the template, by the subject's ANTs registration.
#   warpcli run configs/subjects_to_template.yaml --only sub=01 --resume
version: 1
vars:
  data: ../sample_data                     # paths count from this file
  subject: "{data}/subjects/sub-{sub}"     # a variable may hold variables and placeholders
  out: ../out/subjects_to_template
defaults:                                  # for every step that has these keys
  foreach: "{data}/subjects.csv"           # its column sub fills {sub}; a missing subject fails
  transform:                               # in the order the image travels, the reverse of ANTs'
    - "{subject}/0GenericAffine.mat"
    - "{subject}/1Warp.nii.gz"
  reference: "{data}/template.nii.gz"
  padding: cutoff                          # ANTs' edge
steps:
  t1:
    input: "{subject}/T1w.nii.gz"
    output: "{out}/sub-{sub}_T1w.nii.gz"
  labels:
    input: "{subject}/labels.nii.gz"
    interp: label
    output: "{out}/sub-{sub}_labels.nii.gz"
  jacobian:                                # above 1 where the subject is larger than the template
    command: jacobian
    output: "{out}/sub-{sub}_jacobian.nii.gz"
