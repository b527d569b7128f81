"""How attention kernels go wrong."""
