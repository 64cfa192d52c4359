import contextlib

import psutil
import pytest
from harness import SCRIPTED, Project


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    for process in project.processes():
        with contextlib.suppress(psutil.Error):
            process.kill()


@pytest.fixture
def scripted(project):
    """A project whose engine answers at once, with made-up losses."""
    project.env |= SCRIPTED
    return project
