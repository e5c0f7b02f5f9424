"""What the files of many tools share: their marks and names, bare matrices, fields, and folders of frames."""
