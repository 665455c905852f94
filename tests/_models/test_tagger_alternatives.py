"""The n best outputs and explanations, against enumeration."""

import itertools
import math
import re
from html.parser import HTMLParser

import numpy as np
import pytest
import scipy.sparse

import margrave as mg
from margrave.constraints import at_least, at_most, count, exactly, fix, forbid, has, implies
from tests.tagging import SCHEMES, all_tags, write_tags

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*break a hard rule")
INF = math.inf


def n_pairs(y, *pair):
    return list(itertools.pairwise(y)).count(pair)


# Each rule, with how far an output breaks it.
ONE_A = exactly(1, "a"), lambda y: abs(y.count("a") - 1)
NO_B = at_most(0, "b"), lambda y: y.count("b")
NO_BC = forbid("b", "c"), lambda y: n_pairs(y, "b", "c")
ENDS_C = fix(-1, "c"), lambda y: y[-1] != "c"
IF_B_C = implies("b", "c"), lambda y: "b" in y and "c" not in y
MORE_A = count("a") >= count("b"), lambda y: max(y.count("b") - y.count("a"), 0)
# Parameters; then rules with their penalties, of which a negative one is learned.
SETTINGS = {
    "plain": ({}, []),
    "float32": ({"solver": "perceptron", "fit_intercept": False}, []),
    "additive": ({}, [(NO_BC, INF), (NO_B, 0.4)]),
    "counting": ({}, [(ONE_A, INF), (ENDS_C, 0.7)]),
    "branching": ({}, [(MORE_A, INF), (IF_B_C, 0.6), (ENDS_C, INF)]),
    "rewarding": ({}, [(ONE_A, -1), (NO_BC, -1)]),
    "local": ({"learning": "local"}, [(ONE_A, 0.5), (NO_B, 0.2)]),
    "ilp": ({"inference": "ilp"}, [(ONE_A, INF), (NO_BC, 0.3)]),
}


def with_random_weights(tagger, seed=0):
    values = tagger._model.weights.values
    values[:] = np.random.default_rng(seed).normal(size=len(values))
    return tagger


def fit(labels=("abca", "cbab", "ccba"), **parameters):
    rng = np.random.default_rng(0)
    y = list(map(list, labels)) * 10
    X = [rng.normal(size=(len(each), 3)) for each in y]
    return with_random_weights(mg.SequenceTagger(max_iter=1, tol=1e9, **parameters).fit(X, y))


def inputs(*lengths):
    return [np.random.default_rng(n).normal(size=(n, 3)) for n in lengths]


def enumerate_outputs(tagger, x, cost=lambda y: 0):
    """Return the score of each legal output, from the public weights."""
    on_tokens = (x @ tagger.coef_.T + tagger.intercept_) / (tagger.local_temperatures_ or [1])[0]
    scores = {}
    for ids in map(list, itertools.product(range(len(tagger.classes_)), repeat=len(on_tokens))):
        y = tuple(tagger.classes_[ids].tolist())
        if (penalty := cost(y)) < INF:
            ends = tagger.start_[ids[0]] + tagger.end_[ids[-1]]
            pairs = tagger.transitions_[ids[:-1], ids[1:]].sum()
            scores[y] = on_tokens[range(len(ids)), ids].sum() + ends + pairs - penalty
    return scores


def check_nbest(tagger, x, scores):
    expected = sorted(scores.values(), reverse=True)
    for n in 1, 7, 10**30:
        (found,) = tagger.predict_nbest([x], n)
        assert [each.score for each in found] == pytest.approx(expected[:n])
        assert [scores[tuple(each.labels)] for each in found] == pytest.approx(expected[:n])
        assert len({tuple(each.labels) for each in found}) == len(found)
        assert [found[0].labels] == tagger.predict([x])


def check_explanations(tagger, x, scores):
    best = max(scores, key=scores.get)
    for against in None, *tagger.classes_.tolist()[:3]:
        explained = tagger.explain(x, against=against)
        assert tuple(each.label for each in explained) == best
        for k, each in enumerate(explained):
            rivals = [y for y in scores if y[k] != best[k] and against in (None, best[k], y[k])]
            if not rivals:
                assert (each.alternative, each.margin, each.contributions) == (None, INF, [])
                continue
            rival = max(rivals, key=scores.get)
            assert each.alternative == rival[k]
            assert each.changes == {j: b for j, b in enumerate(rival) if b != best[j]}
            assert each.margin == pytest.approx(scores[best] - scores[rival])
            assert each.margin == math.fsum(term.amount for term in each.contributions)


@pytest.mark.parametrize("setting", SETTINGS)
def test_against_enumeration_under_each_kind_of_rule(setting):
    parameters, given = SETTINGS[setting]
    rules = [rule if p == INF else rule.soft(p if p > 0 else None) for (rule, _), p in given]
    tagger = fit(constraints=rules, **parameters)
    if setting == "rewarding":
        tagger._model.weights.values[-2:] = 1
        assert set(tagger.penalties_.values()) == {-1}

    def cost(y):
        return sum(penalty * breach(y) for (_, breach), penalty in given if breach(y))

    for x in inputs(1, 3) if setting == "ilp" else inputs(1, 2, 4, 5):
        scores = enumerate_outputs(tagger, x, cost)
        check_nbest(tagger, x, scores)
        check_explanations(tagger, x, scores)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_only_well_formed_tags_compete(scheme):
    segments = list(itertools.product([None, "X", "Y-Z"], [1, 2, 3]))
    tagged = [
        write_tags(each, scheme)
        for n in (1, 2, 3)
        for each in itertools.product(segments, repeat=n)
    ]
    tagger = fit(tagged[:90], tag_scheme=scheme)
    assert tagger.classes_.tolist() == all_tags(scheme)
    legal = set(map(tuple, tagged))
    for x in inputs(1, 3):
        scores = enumerate_outputs(tagger, x, lambda y: 0 if y in legal else INF)
        check_nbest(tagger, x, scores)
        check_explanations(tagger, x, scores)


@pytest.mark.parametrize("rules", [[], [NO_BC, ONE_A]])
def test_templates_on_edges(rules):
    templates = mg.Templates("U:%x[0,0]\nB\nB1:%x[0,0]")
    tagger = mg.SequenceTagger(templates).fit([list("pqrpq")], [list("abcba")])
    with_random_weights(tagger).set_params(constraints=[rule for rule, _ in rules])
    weights = {(name, label): weight for name, label, weight in tagger.strongest_weights(999)}
    words = list("qrzp")

    def cost(y):
        edges = zip(words[1:], itertools.pairwise(y), strict=True)
        gain = sum(weights.get((f"B1:{word}", pair), 0) for word, pair in edges)
        return INF if any(breach(y) for _, breach in rules) else -gain

    names = tagger.get_feature_names_out()
    scores = enumerate_outputs(tagger, np.array([names == f"U:{word}" for word in words]), cost)
    check_nbest(tagger, words, scores)
    check_explanations(tagger, words, scores)
    terms = [t for t in tagger.explain(words, 1).contributions if t.kind == "edge feature"]
    assert terms
    for term in terms:
        assert term.feature == f"B1:{words[term.position]}"
        gap = weights[term.feature, term.chosen] - weights[term.feature, term.alternative]
        assert term.amount == pytest.approx(gap)


@pytest.fixture(scope="module")
def plain():
    return fit()


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_each_contribution_is_the_term_that_it_names(plain, form):
    (x,), rule = inputs(1), at_most(0, "a").soft(0.25)
    found = plain.explain(form(x), -1, against="a", constraints=[rule, fix(0, "b").soft(50)])
    expected = {("feature", f"x{k}"): x[0, k] * (w[1] - w[0]) for k, w in enumerate(plain.coef_.T)}
    for kind in "intercept", "start", "end":
        expected[kind, None] = getattr(plain, f"{kind}_")[1] - getattr(plain, f"{kind}_")[0]
    expected |= {("rule", str(rule)): 0.25, ("rule", str(fix(0, "b").soft(50))): 50}
    assert {(t.kind, t.feature): t.amount for t in found.contributions} == pytest.approx(expected)
    amounts = [float(line.split()[0]) for line in found.to_text(top=3).split("\n")[2:]]
    assert (len(amounts), amounts[0]) == (4, 50)
    assert sum(amounts) == pytest.approx(found.margin, abs=1e-3)


def test_hashed_features_go_by_the_names_in_the_sequence():
    X = [[[f"seen{k}"] for k in range(40)]]
    tagger = with_random_weights(mg.SequenceTagger(hash_bits=2).fit(X, [[0, 1] * 20]))
    token = {f"new{k}": k + 1.0 for k in range(6)}
    found, ((best, second),) = tagger.explain([token], 0), tagger.predict_nbest([[token]])
    assert found.margin == pytest.approx(best.score - second.score)
    terms = [term for term in found.contributions if term.kind == "feature"]
    assert sorted(name for term in terms for name in term.feature.split(" | ")) == list(token)
    assert all(term.value == sum(map(token.get, term.feature.split(" | "))) for term in terms)


@pytest.mark.parametrize("rules", [None, [NO_BC[0], NO_B[0].soft(0.1)]])
def test_a_long_sequence_full_of_ties(plain, rules):
    x = np.tile(inputs(5)[0], (20_000, 1))
    (found,) = plain.predict_nbest([x], 4, rules)
    assert len({tuple(each.labels) for each in found}) == 4
    smallest = min(plain.explain(x, k, constraints=rules).margin for k in [*range(-8, 12)])
    assert found[0].score - found[1].score == pytest.approx(smallest, abs=1e-5)


def test_empty_input(plain):
    (x,) = inputs(0)
    assert plain.predict_nbest([]) == plain.explain(x) == []
    assert plain.predict_nbest([x]) == [[([], 0)]]
    assert plain.predict_nbest([x], constraints=has("a").soft(2)) == [[([], -2)]]


def test_examples_keep_their_numbers(plain):
    found = plain.predict_nbest(inputs(2) * 600, 3, at_least(2, "a").only_in(555))
    assert [k for k, outputs in enumerate(found) if outputs != found[0]] == [555]
    assert [each.labels for each in found[555]] == [["a", "a"]]


def test_answers_that_are_not_proven_say_so():
    tagger = fit(constraints=MORE_A[0].soft(), inference="fast")
    tagger._model.weights.values[-1] = 1  # a reward that no counter can follow
    X = inputs(4)
    assert tagger.predict_nbest(X, return_quality=True)[1] == ["heuristic"]
    with pytest.warns(UserWarning, match="not proven") as seen:
        _, found = tagger.predict_nbest(X), tagger.explain(X[0], 0)
    assert [warning.filename for warning in seen] == [__file__] * 2
    assert "not proven" in str(found)
    with pytest.warns(UserWarning, match="not proven|leave out|not calibrated") as seen:
        tagger.predict_confidence(X)
    assert [each.filename for each in seen if "not proven" in str(each.message)] == [__file__]


def test_users_text_stays_text():
    word, label = "<script>$x$&amp;\x1b[2J\n\u202e", "<b>\x07"
    found = mg.SequenceTagger().fit([[word, "b"]], [[label, "O"]]).explain([word, "b"])
    text, page = str(found), found._repr_html_()
    tags, data, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), data.append
    parser.feed(page)
    assert tags == {"div", "p", "table", "tr", "th", "td"}
    for shown in text, "".join(data):
        assert r'"<script>$x$&amp;\x1b[2J\n\u202e" is <b>\x07 rather than O' in shown
        assert not re.search("[\x1b\x07\u202e]", shown)


def test_mistakes_are_named(plain):
    (x,) = inputs(2)
    with pytest.raises(ValueError, match="n must be an integer"):
        plain.predict_nbest([x], 0)
    with pytest.raises(ValueError, match=r"example 0: no output can meet the rule at_least\(3"):
        plain.predict_nbest([x], constraints=at_least(3, "a"))
    with pytest.raises(ValueError, match="position must be an integer from -2 to 1, not 2"):
        plain.explain(x, 2)
    with pytest.raises(ValueError, match="the sequence is empty"):
        plain.explain(x[:0], 0)
    with pytest.raises(ValueError, match="against must be one of 'a', 'b', 'c', not 'd'"):
        plain.explain(x, against="d")
    with pytest.raises(TypeError, match="not text: split it into tokens"):
        plain.explain("some text")
    with pytest.raises(ValueError, match="not fitted"):
        mg.SequenceTagger().explain(x)


def test_float32_arrays_are_explained_as_float64_ones_are():
    X = list(np.random.default_rng(0).integers(1, 9, (4, 3, 5)).astype(np.float32))
    tagger = mg.SequenceTagger().fit(X, [list("aba"), list("bba")] * 2)
    assert str(tagger.explain(X[0])) == str(tagger.explain(X[0].astype(np.float64)))
