"""Read and write images, points and text files. Each family of files loads its library only when used."""

from warpcli.runtime.deferred_pydicom import defer_pydicom

defer_pydicom()
