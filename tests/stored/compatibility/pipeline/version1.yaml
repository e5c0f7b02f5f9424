# Every section and every form of a transform that version 1 has.
version: 1
vars:
  out: results
  scan: "scan-{id}.npy"
defaults:
  padding: periodic
  interp: nearest
chains:
  shift:
    - {format: pixel, values: [[1, 0, 2], [0, 1, 0]]}
    - {format: pixel, file: up.txt, invert: true}
  both: [{chain: shift}, "flip:x"]
steps:
  there:
    foreach: [cohort.csv, {edge: [periodic, zeros]}]
    input: "{scan}"
    transform: {chain: both}
    padding: "{edge}"
    fill: 9
    align-corners: true
    output: "{out}/{id}_{edge}.npy"
  back:
    input: "{scan}"
    transform:
      - {chain: both, invert: true}
    align_corners: false
    dtype: float32
    output: "{out}/{id}_back.npy"
  larger:
    command: resize
    input: ["scan-*.npy"]
    shape: [12, 8]
    padding: null
    output: "{out}/{stem}{ext}"
