# Undo a lens and the perspective of a folder of photos, and move their keypoints with them.
#   warpcli run configs/undistort_photos.yaml
version: 1
vars:
  photos: ../sample_data/wide_angle        # paths count from this file
  calibration: ../sample_data/photos
  out: ../out/undistort_photos
defaults:                                  # one chain and one grid for both steps
  transform:
    - "lens:{calibration}/camera.yml"
    - "pixel:{calibration}/{place}_homography.txt"
  shape: [400, 300]                        # width first
steps:
  flat:
    input: "{photos}/{place}.jpg"          # {place} captures desk, floor and wall
    interp: cubic
    output: "{out}/{place}.png"
  keypoints:
    command: points
    input: "{photos}/{place}_keypoints.csv"
    source: "{photos}/{place}.jpg"         # the picture that the points lie on
    output: "{out}/{place}_keypoints.csv"
