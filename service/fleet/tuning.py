"""Dask's settings, in the processes that opverify starts itself."""

import logging

import dask.config


def tune_dask() -> None:
    dask.config.set(
        {
            # A case with its tensors is a large task, on purpose.
            "distributed.admin.large-graph-warning-threshold": "1TB",
            # These logs would keep the last thousand messages alive, tensors included.
            "distributed.admin.low-level-log-length": 0,
            # Nothing shows the measurements, since there is no dashboard.
            "distributed.worker.profile.enabled": False,
            "distributed.admin.tick.interval": "500ms",
            "distributed.admin.system-monitor.interval": "5s",
            "distributed.admin.system-monitor.gil.enabled": False,
            "distributed.diagnostics.nvml": False,
            "distributed.scheduler.active-memory-manager.start": False,
            "distributed.scheduler.http.routes": [],
            "distributed.worker.http.routes": [],
        }
    )
    # Dask reports a lost host with tracebacks and advice that does not apply. opverify says what has happened.
    for library in ("distributed", "tornado"):
        logging.getLogger(library).setLevel(logging.CRITICAL)


class WithoutHttp:
    """Dask's schedulers and workers open an HTTP port without TLS, even with their dashboards off."""

    def start_http_server(self, *_: object, **__: object) -> None:
        pass
