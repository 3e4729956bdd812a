from unittest.mock import Mock

import pytest

from agrizoo.engines.cache import cached

FILES = (b"graph", b"weights")


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.setenv("AGRIZOO_CACHE", str(tmp_path / "cache"))
    return Mock(return_value=FILES)


def test_an_entry_is_made_once(make):
    assert [cached("key", ("a", "b"), make) for _ in range(2)] == [FILES, FILES]
    assert make.call_count == 1


def test_damage_anywhere_in_an_entry_is_harmless(make, tmp_path):
    cached("key", ("a", "b"), make)
    [entry] = (tmp_path / "cache").iterdir()
    whole = entry.read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 9]) + whole[at + 1 :]):
            entry.write_bytes(damaged)
            assert cached("key", ("a", "b"), make) == FILES


def test_an_unwritable_cache_costs_only_time(make, tmp_path, capsys):
    (tmp_path / "cache").touch()
    assert cached("key", ("a", "b"), make) == FILES
    assert "AGRIZOO_CACHE" in capsys.readouterr().err
