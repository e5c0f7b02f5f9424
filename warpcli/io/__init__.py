"""Read and write images, points and text files. Each family of files loads its library only when used."""
