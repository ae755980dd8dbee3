"""Damaged binary files are refused with a message, or else read and used without a crash.

GRAPHPROP_FUZZ_CASES lengthens the run. `make fuzz` does so under AddressSanitizer.
"""

import os
import struct
import zlib

import numpy as np
import pytest
import scipy.sparse
import writers

import graphprop as gp
from graphprop.classify import storage
from graphprop.errors import InputTypeError
from graphprop.planning.search import preferring_walks
from reference import hnswlib_index, knn, normal

CASES = int(os.environ.get("GRAPHPROP_FUZZ_CASES", "80"))
EXTREMES = [0, 1, 2, 39, 40, 41, 255, 2**15, 2**31 - 1, 2**31, 2**32 - 1]
POINTS = normal(0, 40, 4)
ROWS = knn(POINTS, 3).astype(np.int32)


def mutated(content, rng):
    """Cut, extend, or overwrite a few bytes or words, as often in the header as elsewhere."""
    content = bytearray(content)
    if rng.random() < 0.15:
        return content[: rng.integers(len(content))] + rng.bytes(rng.integers(2) * 20)
    for _ in range(rng.integers(1, 4)):
        at = rng.integers(min(rng.choice([16, 128, 2**40, 2**40]), len(content) - 4))
        if rng.random() < 0.5:
            content[at] = rng.integers(256)
        else:
            content[at - at % 4 : at - at % 4 + 4] = struct.pack("<I", rng.choice(EXTREMES))
    return content


def audit(source, points=None, **options):
    graph = gp.as_graph(source, points, **options)
    assert 0 <= gp.graph_recall(graph, 3, samples=8, rng=0, n_jobs=1).value <= 1


def as_points(path):
    audit(ROWS, path)


def as_neighbors(path):
    audit(path, POINTS)


def save_sparse(layout):
    matrix = scipy.sparse.csr_array(POINTS.clip(0)).asformat(layout)
    return lambda path: scipy.sparse.save_npz(path, matrix, compressed=False)


def save_model(**params):
    model = gp.CutClassifier(random_state=0, n_jobs=1, **params)
    points = normal(0, 300, 24)
    return lambda path: model.fit(points, points[:, 0] > 0).save(path)


def classify(path):
    for mmap in (False, True):
        model = gp.CutClassifier.load(path, mmap=mmap)
        assert len(model.predict(normal(1, 20, model.n_features_in_))) == 20


SEARCH = hnswlib_index(POINTS)


def save_baseline(**options):
    return lambda path: gp.Baseline.measure(SEARCH, 3, **options).save(path)


def compare_with(path):
    assert -1 <= gp.compare(gp.Baseline.load(path), SEARCH, rng=0, n_jobs=1).difference <= 1


def overwrite_one(arrays, rng):
    """Damage an array in memory, so that it is saved with a checksum that hides the damage."""
    name = rng.choice([k for k, v in arrays.items() if isinstance(v, np.ndarray) and v.nbytes > 4])
    content = mutated(arrays[name].tobytes(), rng)[: arrays[name].nbytes]
    content = content.ljust(arrays[name].nbytes, b"\0")
    arrays[name] = np.frombuffer(content, arrays[name].dtype).reshape(arrays[name].shape)


def damage_bytes(path, rng):
    path.write_bytes(mutated(path.read_bytes(), rng))


def damage_member(path, rng):
    with np.load(path) as archive:
        arrays = dict(archive)
    overwrite_one(arrays, rng)
    np.savez(path, **arrays)


def damage_model(path, rng):
    sections = storage.read(path, mmap=False)
    overwrite_one(sections[rng.choice(["model", "model", "model", "fitted"])], rng)
    storage.write(path, sections)


#: File name: (write a sound file, damage it, read and use it). Add a line for any new reader.
READERS = {
    "a.fvecs": (lambda path: writers.vecs(path, POINTS), damage_bytes, as_points),
    "a.bvecs": (lambda path: writers.vecs(path, ROWS.astype("u1")), damage_bytes, as_points),
    "a.ivecs": (lambda path: writers.vecs(path, ROWS), damage_bytes, as_neighbors),
    "a.fbin": (lambda path: writers.big_ann(path, POINTS), damage_bytes, as_points),
    "a.u8bin": (lambda path: writers.big_ann(path, ROWS.astype("u1")), damage_bytes, as_points),
    "a.ibin": (lambda path: writers.big_ann(path, ROWS), damage_bytes, as_neighbors),
    "a.npy": (lambda path: np.save(path, ROWS), damage_bytes, as_neighbors),
    "a.npz": (lambda path: np.savez(path, POINTS), damage_bytes, as_points),
    "csr.npz": (save_sparse("csr"), damage_member, as_points),
    "csc.npz": (save_sparse("csc"), damage_member, as_points),
    "hnswlib.bin": (
        lambda path: hnswlib_index(POINTS, M=2).save_index(str(path)),
        damage_bytes,
        lambda path: audit(path, metric="euclidean"),
    ),
    "bytes.baseline": (save_baseline(queries=POINTS + 1), damage_bytes, compare_with),
    "queries.baseline.npz": (
        save_baseline(queries=POINTS + 1, groups=ROWS[:, 0] % 3),
        damage_member,
        compare_with,
    ),
    "stand-ins.baseline.npz": (save_baseline(), damage_member, compare_with),
    "bytes.model": (save_model(), damage_bytes, classify),
    "adaptive.model": (save_model(), damage_model, classify),
    "hnsw.model": (save_model(strategy="hnsw"), damage_model, classify),
}


@pytest.fixture(autouse=True)
def always_walk():
    with preferring_walks(above=100):
        yield


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", READERS)
def test_damaged_files(name, tmp_path):
    write, damage, use = READERS[name]
    write(sound := tmp_path / name)
    use(sound)
    refused = 0
    for case in range(CASES):
        path = tmp_path / f"{case}-{name}"  # the last one may still be mapped
        path.write_bytes(sound.read_bytes())
        damage(path, np.random.default_rng([zlib.crc32(name.encode()), case]))
        try:
            use(path)
        except (gp.InputError, InputTypeError):
            refused += 1
        path.unlink()
    assert refused
