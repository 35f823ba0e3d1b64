from collections import Counter

import numpy as np

from dldp_tf.data.rendered import render_dataset
from dldp_tf.data.rendered.scenes import street_frames
from dldp_tf.data.tables import read_table


def test_a_seed_fixes_the_pictures(tmp_path):
    def pictures(name, seed):
        table = render_dataset(tmp_path / name, people=2, cameras=2, pictures_per_camera=2, seed=seed)
        return [sample.picture.read_bytes() for sample in read_table(table).samples]

    first = pictures("a", 1)
    assert first == pictures("b", 1)
    assert len({*first, *pictures("c", 2)}) == 16


def test_test_people_are_not_trained_on(tmp_path):
    dataset = read_table(render_dataset(tmp_path, people=8, cameras=2, pictures_per_camera=3, seed=0, test_share=0.25))
    assert Counter(sample.split for sample in dataset.samples) == {"train": 36, "query": 4, "gallery": 8}
    train, query, gallery = ({row.person for row in dataset.split(name)} for name in ("train", "query", "gallery"))
    assert query == gallery
    assert not train & query
    assert len({(row.camera, row.tracklet) for row in dataset.samples}) == 16


def test_true_boxes_enclose_what_was_drawn():
    *walk, (empty, _) = street_frames(people=1, frames=10, seed=0)
    for scene, boxes in walk[1:5]:
        rows, columns = np.nonzero((np.asarray(scene) != np.asarray(empty)).any(axis=2))
        drawn = [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]
        assert np.abs(np.subtract(drawn, boxes[1])).max() <= 2
