import pytest

from nights import Folder, Prefix


@pytest.fixture
def days(tmp_path):
    return tmp_path / "days"


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "out")


@pytest.fixture
def prefix(s3):
    return Prefix(f"{s3.url}/out", s3.options)


@pytest.fixture(params=["folder", "prefix"], ids=["disk", "s3"])
def out(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=[False, True], ids=["plain", "versioned"])
def versioned(request):
    return request.param
