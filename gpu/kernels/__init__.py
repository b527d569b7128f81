"""One module for each operator or family. `gpu.registry` imports them all."""
