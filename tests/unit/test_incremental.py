import pytest

from isoline.incremental import Graph, Table


@pytest.fixture
def graph():
    return Graph()


def filled(graph, **values):
    table = Table(graph)
    for key, value in values.items():
        table.put(key, value)
    return table


def calls_after(graph, table, key, value):
    graph.settle()
    before = graph.calls
    table.put(key, value)
    graph.settle()
    return graph.calls - before


def test_a_write_reruns_only_the_keys_that_read_it(graph):
    prices, orders = filled(graph, tea=2, jam=3), filled(graph, first="tea", second="jam", third="oil")
    totals = graph.map(orders, lambda _, item: prices.get(item))
    assert calls_after(graph, prices, "tea", 5) == 1
    assert calls_after(graph, prices, "oil", 7) == 1, "reading an absent key is a dependency too"
    assert calls_after(graph, prices, "rye", 1) == 0
    assert dict(totals.items()) == {"first": 5, "second": 3, "third": 7}


def test_an_equal_result_stops_there(graph):
    numbers = filled(graph, one=1)
    graph.map(graph.map(numbers, lambda _, number: number % 2), lambda _, parity: str(parity))
    assert calls_after(graph, numbers, "one", 3) == 1
    assert calls_after(graph, numbers, "one", 4) == 2


def test_a_value_moves_between_groups(graph):
    words = filled(graph, first="ant", second="asp")
    by_initial = graph.group(words, lambda _, word: [(word[0], word)])
    calls_after(graph, words, "second", "bee")
    assert {key: list(group.values()) for key, group in by_initial.items()} == {"a": ["ant"], "b": ["bee"]}


def test_a_memo_is_shared_and_goes_with_its_last_reader(graph):
    computed = []
    length = graph.memo(lambda word: computed.append(word) or len(word))
    words = filled(graph, first="ant", second="ant")
    graph.map(words, lambda _, word: length(word))
    calls_after(graph, words, "first", None)
    assert (computed, graph.size) == (["ant"], 2)
    calls_after(graph, words, "second", None)
    assert graph.size == 0


def test_a_stage_may_not_scan(graph):
    words = filled(graph, first="ant")
    graph.map(words, lambda *_: len(list(words.items())))
    with pytest.raises(RuntimeError, match="may not scan"):
        graph.settle()


def test_a_function_that_raises_keeps_its_last_result_and_spares_the_rest():
    failed = []
    graph = Graph(lambda key, _: failed.append(key))
    numbers = filled(graph, first=1, second=2)
    shares = graph.map(numbers, lambda _, number: 8 // number)
    graph.settle()
    numbers.put("first", 0)
    numbers.put("second", 4)
    graph.settle()
    assert (failed, dict(shares.items())) == (["first"], {"first": 8, "second": 2})


@pytest.mark.parametrize("at_first", [True, False])
def test_no_reader_gets_a_value_from_a_memo_that_raised(at_first):
    errors = []
    graph = Graph(lambda _, error: errors.append(type(error)))
    divisor, words = filled(graph, only=0 if at_first else 1), filled(graph, first="ant", second="bee")
    share = graph.memo(lambda _: 8 // divisor.get("only"))
    seen = []
    shares = graph.map(words, lambda *_: seen.append(found := share(None)) or found)
    graph.group(shares, lambda _, each: [(each, each)])
    calls_after(graph, divisor, "only", 0)
    words.put("third", "cat")
    graph.settle()
    assert (errors, set(seen) - {8}) == ([ZeroDivisionError], set())
    assert {each.key for each in graph.failures() if each.is_of_a_group} == {"first", "second", "third"}

    calls_after(graph, divisor, "only", 2)
    assert (list(graph.failures()), {each for _, each in shares.items()}) == ([], {4})
    divisor.put("only", 0)
    for key in ("first", "second", "third"):
        calls_after(graph, words, key, None)
    assert (list(graph.failures()), graph.size) == ([], 0)


def test_keys_that_share_their_reads_still_rerun_alone(graph):
    rate, rebates, prices = filled(graph, tax=2), filled(graph), filled(graph, tea=1, jam=2, tax=3)
    totals = graph.map(prices, lambda key, price: price * rate.get("tax") - (rebates.get(key) or 0))
    assert calls_after(graph, rebates, "jam", 1) == 1
    assert calls_after(graph, rebates, "rye", 1) == 0
    assert calls_after(graph, prices, "tea", None) == 0
    assert [rebates.is_read(key) for key in ("tea", "jam", "rye")] == [False, True, False]
    assert calls_after(graph, rate, "tax", 10) == 2
    assert dict(totals.items()) == {"jam": 19, "tax": 30}
    for key in "jam", "tax":
        calls_after(graph, prices, key, None)
    assert (graph.size, rate.is_read("tax")) == (0, False)
    calls_after(graph, prices, "tea", 1)
    assert calls_after(graph, rate, "tax", 3) == 1


def test_keys_that_share_most_of_their_reads_rerun_for_any_of_them(graph):
    fees, stock = filled(graph, tax=1, post=2, wrap=3), filled(graph, leaf=10, plum=20, grain=30)
    goods = filled(graph, tea="leaf", jam="plum", rye="grain")
    totals = graph.map(goods, lambda _, raw: stock.get(raw) + sum(map(fees.get, ("tax", "post", "wrap"))))
    assert calls_after(graph, stock, "plum", 21) == 1
    assert calls_after(graph, goods, "tea", "plum") == 1
    assert calls_after(graph, stock, "leaf", 11) == 0
    with graph.dry_run(goods, "jam", "leaf", graph.depth, 0):
        assert totals.get("jam") == 17
    assert calls_after(graph, fees, "post", 12) == 3
    assert dict(totals.items()) == {"tea": 37, "jam": 37, "rye": 46}
    for key in "tea", "jam", "rye":
        calls_after(graph, goods, key, None)
    assert (graph.size, fees.is_read("tax"), stock.is_read("plum")) == (0, False, False)
