"""The whole pipeline on rendered people."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

from dldp_tf.data.rendered import render_dataset
from dldp_tf.data.sources import load_dataset
from dldp_tf.evaluation.benchmark import evaluate
from dldp_tf.evaluation.demo_footage import index_footage
from dldp_tf.evaluation.report import write_report
from dldp_tf.evaluation.results import text_table
from dldp_tf.outputs import REPORT, check_output
from dldp_tf.runtime.model import load
from dldp_tf.search.people_report import HELPERS
from dldp_tf.storage import atomic
from dldp_tf.training.pipeline import run_pipeline
from dldp_tf.training.run import Run
from dldp_tf.training.settings import Recipe

_TRAINING_SITES = {"station": 160, "campus": 100, "mall": 60, "airport": 60}  # with their numbers of people
_TEST_PEOPLE = 100


def run_demo(recipe: Recipe) -> Iterator[str]:
    """Trains on four made-up sites, scores a fifth, indexes video of a sixth, and yields a line for each step."""
    run = Run(recipe.job.workdir)
    folder, report = run.folder, run.folder / "report.html"
    check_output(report, REPORT)
    run.create()
    sites = enumerate(_TRAINING_SITES.items(), 1)
    tables = tuple(_render_site(folder / "data" / name, people, seed, test_share=0) for seed, (name, people) in sites)
    unseen = load_dataset(_render_site(folder / "data" / "unseen", _TEST_PEOPLE, seed=0, test_share=1), None)
    data = dataclasses.replace(recipe.data, datasets=tables, tfds_dir=folder / "tfds")
    yield from run_pipeline(dataclasses.replace(recipe, data=data))
    models = {"baseline": folder / "baseline_model", "experts": folder / "model"}
    plain = [evaluate(load(model), unseen, name=name, site=name == "experts") for name, model in models.items()]
    evaluations = [row for one in plain for row in (one, one.with_site) if row]
    yield text_table(evaluations, "step")
    footage = index_footage(folder, load(models["experts"]))
    yield footage.summary()
    write_report(
        report, evaluations, template="evaluation/templates/demo.html", title="Demo", footage=footage, **HELPERS
    )
    yield f"Report: {report}"


def _render_site(folder: Path, people: int, seed: int, test_share: float) -> str:
    table = folder / f"{folder.name}.csv"
    if not folder.exists():
        with atomic(folder) as draft:
            written = render_dataset(
                draft, people=people, cameras=3, pictures_per_camera=2, seed=seed, test_share=test_share
            )
            written.rename(draft / table.name)
    return str(table)
