"""Images, points and typed text on disk. Each family of files loads its library only when used."""
