"""`embed`."""

import numpy as np
import pytest
from helpers import make_furniture

CLOUDS, _, CATEGORIES = make_furniture(6, 2, 1024)


@pytest.fixture(params=["classifier", "segmenter"])
def estimator(request):
    return request.getfixturevalue(request.param)


def test_embeddings_are_unit_vectors(estimator):
    np.testing.assert_allclose(np.linalg.norm(estimator.embed(CLOUDS), axis=1), 1, atol=1e-5)


def test_one_cloud_gives_one_vector_and_a_batch_of_one_gives_a_matrix(estimator):
    embedding = estimator.embed(CLOUDS[0])
    assert embedding.ndim == 1
    np.testing.assert_allclose(estimator.embed(CLOUDS[0][None]), embedding[None], atol=1e-5, strict=True)


def test_nearest_embedding_has_the_same_category(estimator):
    embeddings = estimator.embed(CLOUDS)
    similarities = embeddings @ embeddings.T
    np.fill_diagonal(similarities, -1)
    assert np.mean(np.array(CATEGORIES)[similarities.argmax(1)] == CATEGORIES) > 0.9
