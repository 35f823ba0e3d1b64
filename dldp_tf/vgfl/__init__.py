"""The VGFL paper: change points, the variation dictionary, fusion, and DGM, on which it builds."""
