import pytest

import pointfold as pf


@pytest.fixture(scope="package")
def modelnet40():
    return pf.load("modelnet40")


@pytest.fixture(scope="package")
def shapenetpart():
    return pf.load("shapenetpart")
