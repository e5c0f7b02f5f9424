# Flatten three photos of a test card, each by its own homography.
#   warpcli run configs/rectify_photos.yaml
version: 1
vars:
  photos: ../sample_data/photos            # paths count from this file
  out: ../out/rectify_photos
steps:
  flat:
    input: "{photos}/{place}.jpg"          # one job a photo: {place} captures desk, floor and wall
    transform: "pixel:{photos}/{place}_homography.txt"
    shape: [400, 300]                      # width first
    interp: cubic
    output: "{out}/{place}.png"
