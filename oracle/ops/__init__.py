"""One module for each operator or family. `oracle.operator` imports them all."""
