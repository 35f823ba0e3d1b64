from tests.galleries import *  # noqa: F403
