"""Files of format 1, and pickles, made by the first release, with the answers that it gave."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import graphprop as gp

FOLDER = Path(__file__).parent / "models"
with np.load(FOLDER / "answers.npz") as archive:
    ANSWERS = dict(archive)


def chebyshev(a, b):
    return np.abs(a - b).max()


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("name", sorted({key.partition("/")[0] for key in ANSWERS}))
def test_a_released_model_loads_and_answers_as_it_did(name, mmap, tmp_path):
    options = {"mmap": mmap, "metric": chebyshev if name == "callable" else None}
    model = gp.CutClassifier.load(FOLDER / f"{name}.cut", **options)
    model.save(tmp_path / "again.cut")
    queries = ANSWERS[f"{name}/queries"]
    for one in (model, gp.CutClassifier.load(tmp_path / "again.cut", **options)):
        assert np.array_equal(one.predict(queries), ANSWERS[f"{name}/labels"])
        np.testing.assert_allclose(one.predict_proba(queries), ANSWERS[f"{name}/shares"], atol=1e-5)


@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.pickle")), ids=lambda path: path.stem)
def test_a_released_pickle_loads_and_answers_as_it_did(path):
    model, queries, shares, algorithm = pickle.loads(path.read_bytes())
    for one in (model, pickle.loads(pickle.dumps(model))):
        assert one.algorithm_ == algorithm
        np.testing.assert_allclose(one.predict_proba(queries), shares, atol=1e-5)
