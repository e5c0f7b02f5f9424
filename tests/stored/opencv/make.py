"""Make this folder's files with OpenCV 5.1: `python tests/stored/opencv/make.py`."""

from pathlib import Path

import cv2
import numpy as np

HERE = Path(__file__).parent
SIZE = (32, 24)
MATRIX = np.array([[30.0, 0, 16.4], [0, 28.5, 10.9], [0, 0, 1]])
ALL = np.array(
    [-0.15, 0.04, 0.005, -0.008, 0.02, 0.07, -0.03, 0.01, 0.009, -0.004, 0.006, 0.003, -0.05, 0.04]
)
CAMERAS = {f"pinhole{n}.{'json' if n == 8 else 'yml'}": ALL[:n] for n in (4, 5, 8, 12, 14)}
CAMERAS["fisheye.yml"] = np.array([0.06, -0.03, 0.02, -0.005])
CONVERGED = (cv2.TERM_CRITERIA_COUNT, 200, 0)

points = np.random.default_rng(0).uniform(0, SIZE, (20, 1, 2))
answers = {"points": points[:, 0]}
for name, coefficients in CAMERAS.items():
    file = cv2.FileStorage(str(HERE / name), cv2.FILE_STORAGE_WRITE)
    file.write("image_width", SIZE[0])
    file.write("image_height", SIZE[1])
    file.write("camera_matrix", MATRIX)
    file.write("distortion_coefficients", coefficients[None])
    file.release()
    model = cv2.fisheye if "fisheye" in name else cv2
    maps = model.initUndistortRectifyMap(MATRIX, coefficients, np.eye(3), MATRIX, SIZE, cv2.CV_32FC1)
    answers[f"{name} map"] = np.stack(maps, axis=-1)
    moved = model.undistortPoints(points, MATRIX, coefficients, R=np.eye(3), P=MATRIX, criteria=CONVERGED)
    answers[f"{name} points"] = moved[:, 0]
np.savez_compressed(HERE / "answers.npz", **answers)
