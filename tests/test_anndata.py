"""AnnData, laid out as scanpy's `neighbors` leaves it."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from click.testing import CliRunner
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import KNeighborsTransformer, kneighbors_graph

import graphprop as gp
from graphprop.cli import main
from libraries import library
from reference import distances, normal

anndata = library("anndata")

X, PCA = np.maximum(normal(0, 200, 60), 0), normal(1, 200, 20)


def cells(space, key="neighbors", X=X, measured_by=None, **params):
    data = anndata.AnnData(X, obsm={"X_pca": PCA, "X_scvi": -PCA[::-1]})
    data.obs_names = [f"cell{i}" for i in range(200)]
    name = "distances" if key == "neighbors" else f"{key}_distances"
    metric = measured_by or params.get("metric", "euclidean")
    data.obsp[name] = kneighbors_graph(space, 7, mode="distance", metric=metric)
    params = {"n_neighbors": 8, "metric": "euclidean", **params}
    data.uns[key] = {"distances_key": name, "params": params}
    return data


def recall(source, **options):
    result = gp.graph_recall(gp.as_graph(source, **options), samples=200)
    return result.value, result.k, result.metric


@pytest.mark.parametrize(
    "data",
    [
        cells(PCA),
        cells(PCA[:, :9], n_pcs=9, metric="cosine"),
        cells(PCA[::-1, :5], use_rep="X_scvi", n_pcs=5),
        cells(X, n_pcs=0),
        cells(PCA[:, :9], X=X[:, :30], n_pcs=9),  # genes were dropped afterwards
        cells(X),  # and here the components were computed afterwards
        cells(X[:, :50], X=X[:, :50], metric="manhattan"),
        cells(X, X=scipy.sparse.csr_matrix(X), use_rep="X"),
    ],
)
@pytest.mark.filterwarnings("error:uns")
def test_the_stored_parameters_are_followed(data, tmp_path):
    data.write_h5ad(tmp_path / "a.h5ad")
    expected = (1, 7, data.uns["neighbors"]["params"]["metric"])
    assert recall(data) == recall(tmp_path / "a.h5ad") == expected
    data.write_zarr(tmp_path / "a.zarr")
    (tmp_path / "a.h5ad").rename(tmp_path / "a.h5")
    assert recall(tmp_path / "a.zarr") == recall(tmp_path / "a.h5") == expected


def test_k_comes_from_the_parameters_when_rows_are_longer():
    data = cells(PCA)
    data.obsp["distances"] = KNeighborsTransformer(n_neighbors=8).fit_transform(PCA)
    assert recall(data) == (1, 7, "euclidean")


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine", "manhattan"])
def test_a_missing_component_count_is_found_from_the_distances(metric):
    with pytest.warns(UserWarning, match="no n_pcs: using the first 12 of the 20"):
        assert recall(cells(PCA[:, :12], metric=metric))[0] == 1


def test_the_command_line_says_what_is_missing(tmp_path):
    data = cells(PCA[:, :12])
    del data.uns["neighbors"]
    data.write_h5ad(tmp_path / "a.h5ad")
    result = CliRunner().invoke(main, ["check", str(tmp_path / "a.h5ad"), "--json"])
    assert json.loads(result.stdout)["graph_recall"]["value"] == 1
    assert all(f"no {name}" in result.stderr for name in ["n_neighbors", "metric", "n_pcs"])


@pytest.mark.filterwarnings("ignore:the chosen points")
def test_options_override_and_witnesses_name_cells():
    witness = gp.check_knn(gp.as_graph(cells(PCA), n_pcs=3), rng=0).witness
    at = [int(name[4:]) for name in (witness.vertex, witness.closer, witness.neighbor)]
    closer, listed = distances(PCA[at[:1], :3], PCA[at[1:], :3])[0]
    assert closer < listed
    assert recall(cells(PCA, "second"), key="second")[0] == 1
    assert recall(cells(PCA[::-1]), use_rep="X_scvi")[0] == 1


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (anndata.AnnData(X), "run scanpy.pp.neighbors"),
        (cells(PCA, "second"), r"one of \['second'\] with key"),
        (cells(PCA[::-1]), "no number of components"),
        (cells(PCA, measured_by="cosine"), "no number of components"),
        (cells(PCA, use_rep="X_harmony"), "'X_harmony', which is gone"),
        (cells(PCA[:, :9], n_pcs=9, measured_by="manhattan"), "pass metric='manhattan'"),
        (cells(PCA[::-1], n_pcs=20), "no number of components"),
        (cells(X[::-1], use_rep="X"), "no number of components"),
        (cells(PCA[::-1], n_pcs=30), "has 20 components"),
        (cells(PCA, metric="correlation"), "'correlation'"),
    ],
)
def test_what_cannot_be_reconstructed_is_refused(data, message):
    with pytest.raises(gp.InputError, match=message):
        recall(data)


def test_scanpys_own_example():
    path = Path(os.environ.get("GRAPHPROP_DATA", "."), "pbmc68k_reduced.h5ad")
    if not path.is_file():
        pytest.skip("needs scanpy's pbmc68k_reduced.h5ad in the folder named by GRAPHPROP_DATA")
    with pytest.warns(UserWarning, match="no metric|first 30"):
        result = gp.graph_recall(path, samples=700)
    assert (result.value, result.k, result.exact) == (1, 9, True)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_a_mended_graph_goes_back_into_obsp(metric):
    data = cells(PCA, n_pcs=20, metric=metric)
    wrong = kneighbors_graph(PCA[:, :5], 7)
    data.obsp["distances"] = wrong.multiply(pairwise_distances(PCA, metric=metric)).tocsr()
    assert recall(data)[0] < 0.5
    data.obsp["distances"] = gp.repair(data, target=1).repaired
    exact = kneighbors_graph(PCA, 7, mode="distance", metric=metric)
    np.testing.assert_allclose(data.obsp["distances"].toarray(), exact.toarray(), rtol=1e-5)


def test_a_wrong_record_gives_way_to_the_stored_distances():
    with pytest.warns(UserWarning, match="first 12 of the 20"):
        assert recall(cells(PCA[:, :12], n_pcs=15))[0] == 1
    assert recall(cells(PCA, measured_by="cosine"), metric="cosine") == (1, 7, "cosine")
    with pytest.warns(UserWarning, match="do not give the stored distances"):
        assert recall(cells(PCA), n_pcs=3)[0] < 1


@pytest.mark.parametrize("points", [None, PCA])
def test_a_batch_balanced_graph_is_neither_judged_nor_mended(points):
    graph = gp.as_graph(cells(PCA, bbknn={"batch_key": "donor"}), points)
    for call in (gp.graph_recall, gp.check_knn, gp.diagnose, gp.repair):
        with pytest.raises(gp.InputError, match="bbknn"):
            call(graph)
    assert gp.check_connected(graph, rng=0).accepted


def test_a_key_still_picks_a_plain_array_from_a_store(tmp_path):
    data = cells(PCA)
    data.obsm["ids"] = data.obsp["distances"].indices.reshape(200, 7)[:, :4]
    data.write_zarr(tmp_path / "a.zarr")
    assert recall(tmp_path / "a.zarr", points=PCA, key="obsm/ids")[:2] == (1, 4)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_rounded_distances_between_copies_do_not_hide_the_points(metric):
    space = PCA[np.arange(200) // 7].astype(np.float64)  # six of a cell's 7 neighbours are copies
    data = cells(space[:, :12], metric=metric, n_pcs=12)
    data.obsm["X_pca"], stored = space, data.obsp["distances"].data
    stored[stored < 1e-6] = 1e-7
    assert recall(data) == (1, 7, metric)
    data.obsm["X_pca"] = np.roll(space, 1, axis=1)
    with pytest.raises(ValueError, match="stored distances"):
        recall(data)
