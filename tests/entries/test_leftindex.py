from programs import statuses


def misc_timers(result):
    [row] = [row for row in result["points"][0]["timers"] if row["name"].startswith("lix")]
    return {name: count for name, (_, count) in row["misc"].items()}


def test_every_way_to_store_the_matrix_gives_numpys_result(ck):
    keys = {"n": 53, "turn_point": "all", "in_place": "all", "repetitions": 1}
    assert statuses(ck("run", "program:leftindex", variant="all", **keys)) == ["ok"] * 11


def test_the_matrix_turns_dense_as_it_fills_and_sparse_as_it_empties(ck):
    counts = misc_timers(ck("run", "program:leftindex", n=50, repetitions=1, stats=10, fine_grained=True))
    assert counts.keys() == {"s2d", "d2s", "csrlix", "lixcp"}
    assert counts["s2d"] == counts["d2s"] < counts["lixcp"]


def test_writing_in_place_spares_the_copies(ck):
    result = ck("run", "program:leftindex", n=50, in_place=1, repetitions=1, stats=10, fine_grained=True)
    assert misc_timers(result).keys() == {"s2d", "d2s", "csrlix"}


def test_misc_timers_are_off_unless_asked_for(ck):
    assert misc_timers(ck("run", "program:leftindex", n=50, repetitions=1, stats=10)) == {}


def test_a_block_must_fit_the_matrix(ck):
    assert "smaller --block" in ck("run", "program:leftindex", n=5, block=6, expect=1)["error"]
