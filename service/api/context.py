"""What the routes work with."""

import logging
from threading import Lock

from starlette.requests import Request

from opverify.caching import cached_property
from opverify.errors import OpverifyError
from opverify.service.runs.database import FILE_NAME
from opverify.service.runs.heatmaps import Heatmaps
from opverify.service.runs.manager import RunManager
from opverify.service.runs.store import Store
from opverify.service.settings import Settings
from opverify.service.verification.dispatch import Dispatcher
from opverify.service.verification.engine import Engine

_log = logging.getLogger(__name__)


def _open_dispatcher(engine: Engine) -> Dispatcher:
    if not (engine.settings.fleet or engine.settings.cluster):
        return Dispatcher(engine)
    # Dask is optional, and takes a second to import.
    from opverify.service.fleet.dispatcher import FleetDispatcher

    return FleetDispatcher(engine)


class Context:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.engine = Engine(settings)
        try:
            if settings.require_gpu:
                self.engine.gpus.require_hardware()
            self.dispatcher = _open_dispatcher(self.engine)
        except BaseException:
            self.engine.close()
            raise
        self._opening = Lock()

    @staticmethod
    def of(request: Request) -> "Context":
        context: Context = request.app.state.context
        return context

    # Opened at first use, so that verifying works even where the data directory does not.
    @property
    def runs(self) -> RunManager:
        with self._opening:
            return self._runs

    @cached_property
    def _runs(self) -> RunManager:
        return RunManager(self.dispatcher, Store(self.settings.data_dir, self.settings.max_disk))

    @cached_property
    def heatmaps(self) -> Heatmaps:
        return Heatmaps(self.engine, self.runs.store)

    def resume_runs(self) -> None:
        try:
            if (self.settings.data_dir / FILE_NAME).exists():
                self.runs.resume()
        except (OpverifyError, OSError) as problem:
            _log.warning("unfinished runs were not resumed: %s", problem)

    def close(self) -> None:
        has_opened_runs = "_runs" in vars(self)
        if has_opened_runs:
            self.runs.close()
            # Before the workers go, so that a case they were running is not stored as a crash.
            self.runs.store.close()
        self.dispatcher.close()
        self.engine.close()
