from dldp_tf.evaluation.demo_footage import index_footage


def test_the_demo_finds_its_query_and_counts_its_people(model, tmp_path):
    footage = index_footage(tmp_path, model)
    found = footage.searches["With the site"]
    assert found.uses_site and not footage.searches["Without"].uses_site
    assert {match.appearance.key for match in found.matches[:3]} == footage.right
    assert len({match.person for match in found.matches[:3]}) == 1
    assert abs(footage.people.people.total - footage.true_count) <= 2
