"""Downloads from a server of our own that misbehaves."""

import hashlib
import http.server
import threading

import pytest

import minigrad
from minigrad import hub
from minigrad.vision.datasets import DatasetError, download

CONTENTS = bytes(range(256)) * 1000
MD5 = hashlib.md5(CONTENTS).hexdigest()


@pytest.fixture
def server(monkeypatch):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            fault = served.faults.pop(0) if served.faults else None
            start = 0 if fault == "no ranges" else int(self.headers.get("Range", "bytes=0-")[6:-1])
            served.starts.append(start)
            self.send_response(503 if fault == 503 else 206 if start else 200)
            self.send_header("Content-Length", 0 if fault == 503 else len(CONTENTS) - start)
            self.end_headers()
            if fault != 503:
                self.wfile.write(CONTENTS[start:][: 1 << 16 if fault == "drop" else None])

        def log_message(self, *_):
            pass

    monkeypatch.setattr("minigrad._downloads.BACKOFF_SECONDS", 0)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.starts, served.url = [], f"http://127.0.0.1:{served.server_port}/data.bin"
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


@pytest.mark.parametrize(
    ("faults", "starts"),
    [([503, 503], [0, 0, 0]), (["drop", 503, "drop"], [0, 65536, 65536, 131072]), (["drop", "no ranges"], [0, 0])],
)
def test_a_download_goes_on(server, tmp_path, faults, starts):
    server.faults = faults
    assert download.fetch(server.url, MD5, tmp_path).read_bytes() == CONTENTS
    assert server.starts == starts and [path.name for path in tmp_path.iterdir()] == ["data.bin"]


def test_a_later_call_keeps_what_has_arrived(server, tmp_path):
    server.faults = ["drop", *[503] * 5]
    with pytest.raises(DatasetError, match="503"):
        download.fetch(server.url, MD5, tmp_path)
    assert download.fetch(server.url, MD5, tmp_path).read_bytes() == CONTENTS and server.starts[-1] == 65536


def test_the_hub_checks_and_keeps_weights(server, tmp_path, monkeypatch):
    minigrad.save({"w": minigrad.ones(2)}, tmp_path / "weights")
    monkeypatch.setitem(globals(), "CONTENTS", (tmp_path / "weights").read_bytes())
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    server.faults, name = [503], f"net-{hashlib.sha256(CONTENTS).hexdigest()[:8]}.pth"
    for _ in range(2):
        assert hub.load_state_dict_from_url(f"{server.url}/{name}", check_hash=True)["w"].tolist() == [1, 1]
    assert len(server.starts) == 2
    with pytest.raises(RuntimeError, match="invalid hash"):
        hub.load_state_dict_from_url(f"{server.url}/net-00000000.pth", check_hash=True)
    assert [path.name for path in (tmp_path / "hub" / "checkpoints").iterdir()] == [name]
