"""A study's volumes through one matrix."""

import shlex

import data
import numpy as np
from contest import CORES, WARPCLI, Contest, Process, close
from data import OUT


class _UnderXargs(Process):
    @property
    def installed(self):
        return Process(self.name, ["mrtransform"], self.output).installed


def sixty_volumes(device):
    study, ours, theirs = data.study(), OUT / "batch", OUT / "xargs"
    words = ["batch", study, "--out-dir", ours, "-t", data.itk_matrix(), "-p", "cutoff", "--device", device]
    source, matrix, target = (shlex.quote(str(path)) for path in (study, data.ras_matrix(), theirs))
    loop = (
        f"mkdir {target} && ls {source} | xargs -P {CORES} -I % mrtransform {source}/% {target}/% "
        f"-linear {matrix} -template {source}/% -interp linear -oversample 1 -nthreads 0 -quiet"
    )

    def load(folder):
        return np.stack([data.load(path) for path in sorted(folder.glob("*.nii.gz"))[::10]])

    peer = _UnderXargs("`mrtransform` under `xargs -P`", ["sh", "-c", loop], theirs)
    return Contest(Process("warpcli", [*WARPCLI, *words], ours), [peer], close(0.05, load=load))


JOBS = {"a batch of 60 volumes of 2 mm": sixty_volumes}
