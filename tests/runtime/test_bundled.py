import pytest

from dldp_tf.runtime.card import BUNDLED_MODELS, LITERT_FILE, ModelCard
from dldp_tf.storage import packaged


def test_the_bundled_files_stay_within_their_sizes():
    sizes = {path: path.stat().st_size for path in BUNDLED_MODELS.glob("*/*")}
    assert max(size for path, size in sizes.items() if path.name == LITERT_FILE) <= 25e6
    assert sum(sizes.values()) <= 90e6


@pytest.mark.parametrize("name", ["default", "accurate"])
def test_a_bundled_model_was_made_by_its_recipe(name):
    card = ModelCard.read(BUNDLED_MODELS / name)
    lines = (packaged("flags") / f"{name}.cfg").read_text().splitlines()
    flags = dict(line.removeprefix("--").split("=") for line in lines if line.startswith("--"))
    assert flags.pop("datasets").split(",") == [source["name"] for source in card.sources]
    flags = {flag: text for flag, text in flags.items() if flag not in ("teacher", "start_from")}  # kept as ids
    used = card.recipe["baseline"] | card.recipe["discovery"] | card.recipe["experts"]
    for flag, text in flags.items():
        if isinstance(used[flag], float):
            assert float(text) == used[flag], flag
        else:
            values = used[flag] if isinstance(used[flag], list) else [used[flag]]
            assert text.lower() == ",".join(map(str, values)).lower(), flag
