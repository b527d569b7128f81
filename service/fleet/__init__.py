"""Many hosts behind one server, on Dask distributed. Only a server with a fleet and its workers import this."""

from importlib.util import find_spec

from opverify.errors import OpverifyError

if find_spec("distributed") is None:
    raise OpverifyError('a fleet needs Dask: run `pip install ".[fleet]"` in the checkout of opverify')
