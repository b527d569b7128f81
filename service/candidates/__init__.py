"""Every kind of candidate: anything that turns a case into outputs.

base.py has the interface. served.py opens the kinds that a request may name, and local.py those of `--with`.
"""
