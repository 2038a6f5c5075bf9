"""Reading text out of a pinned release, from an index that the test serves."""

import hashlib
import io
import os
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from scorefleet.errors import InputError, ScorefleetError
from scorefleet.models.package_text import Release, constants, read_text

SOURCE = 'raise SystemExit("it ran")\nRULES = "one" " two"\nOTHER = open("x")\n'


def archive(name):
    data = io.BytesIO()
    if name.endswith(".whl"):
        with zipfile.ZipFile(data, "w") as wheel:
            wheel.writestr("rules/table.py", SOURCE)
        return data.getvalue()
    with tarfile.open(fileobj=data, mode="w:gz") as source:
        for member in ("rules-1/setup.py", "rules-1/rules/table.py"):
            entry = tarfile.TarInfo(member)
            entry.size = len(SOURCE)
            source.addfile(entry, io.BytesIO(SOURCE.encode()))
    return data.getvalue()


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """pip is set to an index on loopback, and to no other."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", f"http://me:secret@127.0.0.1:{server.server_port}/simple")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def publish(name):
        data = archive(name)
        (tmp_path / name).write_bytes(data)
        (tmp_path / "simple/my-rules").mkdir(parents=True)
        (tmp_path / "simple/my-rules/index.html").write_text(f'<a href="../../{name}#sha256=0">{name}</a>')
        return Release("My_Rules", name, hashlib.sha256(data).hexdigest())

    yield publish
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("name", ["rules-1.tar.gz", "rules-1-py3-none-any.whl"])
def test_a_release_is_fetched_once_and_never_run(publish, tmp_path, name):
    release = publish(name)
    assert constants(read_text(release, "rules/table.py")) == {"RULES": "one two"}
    (tmp_path / name).unlink()
    assert read_text(release, "rules/table.py") == SOURCE


def test_a_file_with_another_hash_is_refused(publish):
    with pytest.raises(ScorefleetError, match="another hash") as refusal:
        read_text(publish("rules-1.tar.gz")._replace(sha256="0" * 64), "rules/table.py")
    assert "secret" not in str(refusal.value)


def test_a_local_path_stands_in(tmp_path):
    release = Release("rules", "rules-1.tar.gz", "")
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules/table.py").write_text(SOURCE)
    (tmp_path / "copy.whl").write_bytes(archive("copy.whl"))
    for local in ("", "rules", "rules/table.py", "copy.whl"):
        assert read_text(release, "rules/table.py", tmp_path / local) == SOURCE
    with pytest.raises(InputError, match="Give package="):
        read_text(release, "rules/table.py", tmp_path / "nothing")
