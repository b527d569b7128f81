"""What reductions, normalisations and scatters share: combining groups of elements, with error bounds."""
