from tests.retrieval.fixtures import *  # noqa: F403
