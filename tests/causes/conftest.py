import pytest

from support.faulty_agent_runs import install


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    return install(tmp_path_factory.mktemp("faulty"))
