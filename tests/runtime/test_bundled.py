from dldp_tf.runtime.card import BUNDLED_MODELS, LITERT_FILE


def test_the_bundled_files_stay_within_their_sizes():
    sizes = {path: path.stat().st_size for path in BUNDLED_MODELS.glob("*/*")}
    assert max(size for path, size in sizes.items() if path.name == LITERT_FILE) <= 25e6
    assert sum(sizes.values()) <= 95e6
