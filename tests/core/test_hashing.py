import numpy as np

from playout.core.hashing import HashTable, find


def test_keys_get_the_codes_that_a_dict_would_give():
    rng = np.random.default_rng(0)
    pool = np.append(rng.integers(-(2**63), 2**63 - 1, 3000), np.arange(-9.0, 900).view(np.int64))
    table, twin = HashTable(capacity=2), {}
    for size in (0, 1, 50, 20_000):
        keys = rng.choice(pool, size)
        assert table.add(keys).tolist() == [twin.setdefault(key, len(twin)) for key in keys]
    assert table.keys.tolist() == list(twin)


def test_entries_that_a_thread_keeps_show_no_later_keys():
    table = HashTable(capacity=64)
    table.add(np.arange(30) ** 2)
    size, keys, slots = table.entries
    table.add(np.arange(500) ** 2)
    found = [find(keys, slots, size, number**2)[0] for number in range(500)]
    assert found == [*range(30), *[-1] * 470]
