"""Starts the first worker while an action that measures is still being imported, which saves a tenth of a short run."""

from ckrepo_modules.device.idle_worker import start_worker_early


def start_worker() -> None:
    start_worker_early(f"{__package__}.session")
