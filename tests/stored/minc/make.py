"""Make this folder's files with minc-tools 2.4.05: `python tests/stored/minc/make.py`."""

import os
import subprocess
from pathlib import Path

import numpy as np

os.chdir(Path(__file__).parent)
rng = np.random.default_rng(0)
# The vectors are linear in position, so that MINC's Catmull-Rom interpolation gives what a linear one does.
z, y, x = np.indices((7, 8, 9))
vectors = np.stack([x, y, z], axis=-1) @ rng.uniform(-0.4, 0.4, (3, 3)) + (1, -2, 0.5)
grid = "-xstart -20 -ystart 18 -zstart -15 -xstep 5 -ystep -5 -zstep 5"
for version, name in (("", "first"), ("-2", "second")):
    command = f"rawtominc {version} -clobber -float -vector 3 {grid} {name}_grid.mnc 7 8 9"
    subprocess.run(command.split(), input=vectors.astype(np.float32).tobytes(), check=True)

linear = (
    "Transform_Type = Linear;\n{}Linear_Transform =\n 0.98 0.1 0 1\n -0.1 1.05 0.05 -2\n 0 0.1 0.9 0.5;\n"
)
warp = "Transform_Type = Grid_Transform;\n{}Displacement_Volume = {}_grid.mnc;\n"
flag = "Invert_Flag = True;\n"
chains = {
    "linear": linear.format(""),
    "linear_then_grid": linear.format("") + warp.format("", "first"),
    "both_inverted": warp.format(flag, "second") + linear.format(flag),
}
points = rng.uniform(-4, 4, (6, 3)).round(2)
np.savetxt("points.txt", points, "%.2f")
rows = "\n".join(" ".join(map(str, point)) + ' ""' for point in points)
Path("waste.tag").write_text(f"MNI Tag Point File\nVolumes = 1;\nPoints =\n{rows};\n")
for name, entries in chains.items():
    Path(f"{name}.xfm").write_text(f"MNI Transform File\n% A comment; with a semicolon\n\n{entries}")
    subprocess.run(f"transformtags -vol1 -transformation {name}.xfm waste.tag moved.tag".split(), check=True)
    lines = Path("moved.tag").read_text().partition("Points =")[2].strip().splitlines()
    np.savetxt(f"{name}.txt", [[float(word) for word in line.split()[:3]] for line in lines], "%.6f")
for path in Path().glob("*.tag"):
    path.unlink()
