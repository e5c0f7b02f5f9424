# Apply a spatial transformer's theta as torch's affine_grid and grid_sample do, and keep its grid.
#   warpcli run configs/network_theta.yaml
version: 1
vars:
  card: ../sample_data/card.png            # paths count from this file
  out: ../out/network_theta
defaults:
  align-corners: false                     # as the network was trained
steps:
  grid:
    command: convert
    transform:
      format: theta
      values:                              # or file: ../sample_data/theta.txt
        - [1.2, -0.25, 0.1]
        - [0.4, 1.2, 0]
    source: "{card}"
    to: grid
    output: "{out}/grid.npy"
  warp:
    foreach:
      edge: [zeros, border, reflection]    # one job for each value
    input: "{card}"
    transform: "grid:{out}/grid.npy"       # the step above writes it
    padding: "{edge}"
    output: "{out}/card_{edge}.png"
