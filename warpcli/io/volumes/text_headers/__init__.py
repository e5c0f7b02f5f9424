"""What NRRD, MetaImage and MRtrix files share: lines of text, then samples, there or in another file."""
