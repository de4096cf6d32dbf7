"""Chain files, data files, certificates and output files."""
