%YAML:1.0
---
image_width: 560
image_height: 420
camera_matrix: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 520., 0., 281.5, 0., 520., 208., 0., 0., 1. ]
distortion_coefficients: !!opencv-matrix
   rows: 5
   cols: 1
   dt: d
   data: [ -0.24, 0.08, 0.001, -0.0005, 0. ]
