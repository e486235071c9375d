import errno

from numba.core.caching import IndexDataCacheFile

from optclass.core.jit import kernel


def test_a_full_disk_does_not_stop_a_kernel(monkeypatch):
    attempts = []

    def refuse(*_):
        attempts.append(True)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "save", refuse)
    assert kernel(lambda x: x + 1)(1) == 2 and attempts


def test_a_kernel_without_any_place_for_its_cache_still_runs():
    namespace = {}
    exec("def double(x): return 2 * x", namespace)  # numba finds no folder for code without a file.
    assert kernel(namespace["double"])(4) == 8


def test_an_edit_to_the_shared_code_outdates_the_stored_kernels(monkeypatch, tmp_path):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))

    def loaded_from_disk():
        negate = kernel(lambda x: -x)
        return negate(1) == -1 and bool(negate.stats.cache_hits)

    assert [loaded_from_disk(), loaded_from_disk()] == [False, True]
    monkeypatch.setattr("optclass.core.jit._SHARED_CODE", [])
    assert not loaded_from_disk()
