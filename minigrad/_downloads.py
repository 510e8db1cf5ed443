"""Downloads that retry and resume."""

from __future__ import annotations

from contextlib import ExitStack
from http import HTTPStatus
from pathlib import Path

TIMEOUT_SECONDS = 20
RETRIES = 4  # in a row that bring nothing new
BACKOFF_SECONDS = 0.5  # doubles with each


def complete(url: str, part: Path, shows_progress: bool = True) -> None:
    """Appends the rest of the file. urllib3 repeats a request that fails; a broken transfer starts another."""
    import requests
    from rich import console, progress
    from urllib3 import Retry

    retry = Retry(RETRIES, backoff_factor=BACKOFF_SECONDS, status_forcelist=(408, 429, 500, 502, 503, 504))
    columns = progress.TextColumn(part.stem), progress.BarColumn(), progress.DownloadColumn()
    terminal = console.Console(stderr=True, quiet=not shows_progress)
    display = progress.Progress(*columns, progress.TransferSpeedColumn(), console=terminal)
    task, furthest, stalls = display.add_task(part.stem), 0, 0
    with requests.Session() as session, ExitStack() as shown:
        session.mount(url, requests.adapters.HTTPAdapter(max_retries=retry))
        while True:
            size = part.stat().st_size if part.exists() else 0
            stalls, furthest = 0 if size > furthest else stalls + 1, max(size, furthest)
            headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={size}-"} if size else {})
            with session.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
                if size and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                    return
                response.raise_for_status()
                size *= response.status_code == HTTPStatus.PARTIAL_CONTENT  # a server may ignore the range
                length = response.headers.get("Content-Length")
                shown.enter_context(display).reset(task, completed=size, total=size + int(length) if length else None)
                try:
                    with part.open("ab" if size else "wb") as file:
                        for chunk in response.iter_content(1 << 14):
                            display.advance(task, file.write(chunk))
                    return
                except requests.RequestException:
                    if stalls > RETRIES:
                        raise
