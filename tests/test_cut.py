"""The cut, paths, the plot, HVDM and the NSW builder."""

import json
from itertools import pairwise

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.sparse import csr_array

import graphprop as gp
from graphprop.planning.search import preferring_walks
from reference import distances, knn, normal

POINTS = normal(0, 300, 2)
LABELS = np.where(POINTS[:, 0] > 0.5, "east", np.where(POINTS[:, 0] < -0.5, "west", "middle"))


def test_the_cut_of_a_given_graph():
    network = nx.Graph()
    network.add_nodes_from((f"n{i}", {"pos": point}) for i, point in enumerate(POINTS))
    network.add_edges_from((f"n{i}", f"n{j}") for i, row in enumerate(knn(POINTS, 6)) for j in row)
    label = dict(zip(network, LABELS, strict=True))
    model = gp.CutClassifier.from_graph(network, LABELS, strategy="nsw", random_state=0)
    cut = model.cut()
    crossing = {frozenset(edge) for edge in network.edges if label[edge[0]] != label[edge[1]]}
    assert sorted(map(sorted, cut.edges)) == sorted(map(sorted, crossing))
    assert set(cut.boundary) == set().union(*crossing)
    assert np.triu(cut.contacts).sum() == network.number_of_edges()
    assert {pair[:2] for pair in cut.touching} == {("east", "middle"), ("middle", "west")}
    assert sum(pair[2] for pair in cut.touching) == len(crossing)
    assert f"{len(crossing)} of" in str(cut)
    json.dumps(cut.to_dict())

    for query in normal(1, 20, 2):
        path = model.path(query)
        assert all(network.has_edge(*step) for step in pairwise(path.vertices))
        assert (
            np.diff(distances([query], [network.nodes[v]["pos"] for v in path.vertices])) < 0
        ).all()
        assert list(path.crossings) == [
            s for s in pairwise(path.vertices) if frozenset(s) in crossing
        ]
        assert path.labels[-1] == model.predict([query])[0]


@pytest.mark.parametrize(("strategy", "small"), [("adaptive", 0), ("adaptive", 999), ("hnsw", 0)])
def test_every_strategy_shows_its_path_and_plot(strategy, small):
    with preferring_walks(above=small):
        model = gp.CutClassifier(strategy=strategy, random_state=0).fit(POINTS, LABELS)
    for query in normal(1, 20, 2):
        path = model.path(query)
        assert path.labels == tuple(LABELS[list(path.vertices)])
        assert path.labels[-1] == model.predict([query])[0]
    ax = model.plot([2, 2], ax=Figure().subplots())
    assert len(ax.collections[1].get_segments()) == len(model.cut().edges) > 0
    assert len(ax.lines[0].get_xdata()) == len(model.path([2, 2]).vertices)
    with pytest.raises(ValueError, match="only 2-D"):
        model.fit(normal(0, 300, 3), LABELS).plot()


def hvdm_by_definition(train, y, query):
    total = np.zeros(len(train))
    for name, column in train.items():
        value = query[name]
        if pd.isna(value):
            gaps = np.ones(len(train))
        elif name in ("age", "constant"):
            gaps = (column - value).abs() / (4 * column.std(ddof=0) or 1)
        else:
            shares = pd.crosstab(column.astype(object), y, normalize="index")
            own = shares.loc[value] if value in shares.index else 0
            gaps = column.astype(object).map(((shares - own) ** 2).sum(axis=1) ** 0.5)
        total += np.where(column.isna(), 1, np.array(gaps, float)) ** 2
    return np.sqrt(total)


@pytest.mark.parametrize("strategy", ["adaptive", "nsw"])
def test_hvdm_follows_its_definition(strategy):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": rng.normal(40, 9, 260),
            "constant": 1.0,
            "colour": pd.array(rng.choice(["red", "green", "blue"], 260), "string"),
            "grade": pd.Categorical(rng.integers(4, size=260)),
        }
    ).mask(rng.random((260, 4)) < [0.02, 0, 0.1, 0.1])
    y = np.where(rng.random(260) < 0.6, frame["colour"].fillna("red") == "red", 2)[:200].astype(int)
    frame.loc[250:, "colour"] = "unseen"
    train, queries = frame[:200], frame[200:].dropna(subset="age")
    table = np.array([hvdm_by_definition(train, y, query) for _, query in queries.iterrows()])
    truth = np.stack([(1 / table)[:, y == one].sum(axis=1) for one in range(3)], axis=1)
    params = {"metric": "hvdm", "weights": "distance", "strategy": strategy}
    for chosen, convert in [
        (None, pd.DataFrame),
        (["grade", "colour"], pd.DataFrame),
        ([2, 3], np.array),
    ]:
        model = gp.CutClassifier(200, categorical_features=chosen, **params).fit(convert(train), y)
        shares = model.predict_proba(convert(queries))
        np.testing.assert_allclose(shares, truth / truth.sum(axis=1, keepdims=True), rtol=1e-5)
    with pytest.raises(ValueError, match="column 2 is not numeric"):
        gp.CutClassifier(metric="hvdm", categorical_features=[3]).fit(train, y)
    with pytest.raises(ValueError, match="categorical_features"):
        gp.CutClassifier(metric="hvdm", categorical_features=["height"]).fit(train, y)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", lambda a, b: np.abs(a - b).sum()])
def test_the_nsw_builder(metric):
    graph = gp.build(normal(0, 300, 4), backend="nsw", metric=metric, M=5, rng=0)
    source = graph.source
    links = csr_array((np.ones(len(source.entries)), source.entries, source.offsets))
    assert (links != links.T).nnz == 0
    assert (links.max(), links.diagonal().sum()) == (1, 0)
    assert links.nnz == 2 * sum(min(i, 5) for i in range(300))
    assert gp.graph_recall(graph.with_settings(ef=60), 5, rng=0).value > 0.99
