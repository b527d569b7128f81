"""Cases, tensors, programs, verdicts and runs, as users write and read them."""
