"""Whatever is wrong with Numba's cache, a kernel is compiled again and gives the right answer."""

import errno
import importlib.util
import os
import sys

import pytest
from numba.core import caching

from scorefleet_kernels.lexical import disk_cache


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Imports a kernel anew, as another process would, runs it, and says whether it came from the cache."""
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    disk_cache._say_not_kept.cache_clear()
    file = tmp_path / "doubling.py"
    file.write_text("from scorefleet_kernels.lexical.jit import kernel\n@kernel\ndef double(x):\n    return 2 * x\n")
    monkeypatch.syspath_prepend(tmp_path)

    def run():
        spec = importlib.util.spec_from_file_location("doubling", file)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "doubling", module)
        spec.loader.exec_module(module)
        assert module.double(21) == 42
        return bool(module.double.stats.cache_hits)

    return run


DAMAGES = {
    "emptied": lambda data: b"",
    "cut": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: data[: len(data) // 3] + bytes(len(data) // 3) + data[2 * (len(data) // 3) :],
}


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
def test_a_damaged_file_is_replaced(start, tmp_path, suffix, damage):
    start()
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert [start(), start()] == [False, True]


def test_a_change_in_an_imported_file_is_a_miss(start, tmp_path, monkeypatch):
    assert [start(), start()] == [False, True]
    (tmp_path / "jit.py").write_text("")
    monkeypatch.setattr(disk_cache, "__file__", str(tmp_path / "disk_cache.py"))
    monkeypatch.setattr(disk_cache, "_source_stamp", disk_cache._source_stamp.__wrapped__)
    assert not start()


@pytest.mark.parametrize(
    ("owner", "method", "code"),
    [
        (caching.IndexDataCacheFile, "_open_for_write", errno.ENOSPC),
        (caching._CacheLocator, "ensure_cache_path", errno.EROFS),
    ],
    ids=["full disk", "read-only install and HOME"],
)
def test_a_cache_that_cannot_be_written_is_named_once(start, monkeypatch, caplog, owner, method, code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(owner, method, fail)
    assert [start(), start()] == [False, False]
    assert caplog.text.count("NUMBA_CACHE_DIR") == 1
    assert "__pycache__" in caplog.text
