import warnings

import torch
from helpers import make_random_cloud
from hypothesis import given
from hypothesis import strategies as st

import pointfold as pf
from pointfold.transforms.normalize.reference import normalize_reference


@given(seed=st.integers(0, 999), point_counts=st.lists(st.integers(1, 300), min_size=1, max_size=4))
def test_kernel_matches_reference(seed, point_counts):
    clouds = [torch.from_numpy(make_random_cloud(seed, count)).double() + 5e6 for count in point_counts]
    torch.testing.assert_close(pf.normalize(clouds), [normalize_reference(cloud) for cloud in clouds])


def test_compiled_result_equals_eager_on_ragged_clouds():
    clouds = [torch.from_numpy(make_random_cloud(count, count)) for count in (100, 300, 200)]
    with warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*[nN]umba.*")  # The compiler must not trace into the kernel.
        actual = torch.compile(pf.normalize, backend="eager")(clouds)
    torch.testing.assert_close(actual, pf.normalize(clouds), atol=0, rtol=0)


def test_gradient_reaches_the_input():
    points = torch.from_numpy(make_random_cloud(0, 50))[None].requires_grad_()
    pf.normalize(points).square().sum().backward()
    assert points.grad.abs().sum() > 0
