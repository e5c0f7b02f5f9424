%YAML 1.2
---
image_width: 32
image_height: 24
camera_matrix: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 30., 0., 16.399999999999999, 0., 28.5, 10.9, 0., 0., 1. ]
distortion_coefficients: !!opencv-matrix
   rows: 1
   cols: 4
   dt: d
   data: [ 0.059999999999999998, -0.029999999999999999, 0.02,
       -0.0050000000000000001 ]
