"""How every stage grows with its input: CPU time and peak memory at two sizes.

It uses rendered people and the demo's small network with few steps, so that the network hides nothing else.
"""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from commands import Cost, measure

from dldp_tf.cli.command import run
from dldp_tf.data.rendered import render_dataset
from dldp_tf.settings import Settings, setting


@dataclass(frozen=True)
class Options(Settings):
    sizes: tuple[int, ...] = setting((2400, 24_000), minimum=1200, help="Pictures; half train and half test.")


def costs(pictures: int, folder: Path) -> dict[str, Cost]:
    crops, index, model = folder / "crops", folder / "index", folder / "run/model"
    table = render_dataset(crops, people=pictures // 12, cameras=3, pictures_per_camera=4, seed=0, test_share=0.5)
    query = next(crops.rglob("*.jpg"))
    recipe = {"flagfile": "demo.cfg", "datasets": table, "tfds_dir": folder / "tfds", "workdir": folder / "run"}
    recipe |= {"baseline_steps": 100, "discovery_rounds": 2}
    training = {stage: measure(stage, **recipe) for stage in ("prepare", "train_baseline", "discover", "train_experts")}
    return training | {
        "export": measure("export", workdir=folder / "run"),
        "embed": measure("embed", model=model, images=crops, output=folder / "all.npz"),
        "search, a folder": measure("search", model=model, query=query, gallery=crops),
        "index": measure("index", model=model, input=crops, index=index),
        "search, the index": measure("search", model=model, query=query, gallery=index),
        "evaluate, with a report": measure("evaluate", model=model, dataset=table, report=folder / "report.html"),
        "adapt": measure("adapt", may_decline=True, model=model, dataset=table, workdir=folder / "adapted"),
    }


def main(options: Options) -> None:
    columns = []
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(costs(size, Path(folder)))
    print("| Stage |", *(f"{size:,} pictures |" for size in options.sizes))
    print("|---|" + "---:|" * len(columns))
    for stage in columns[0]:
        print(
            f"| {stage} |", *(f"{cost[stage].cpu_seconds:.1f} s, {cost[stage].gigabytes:.2f} GB |" for cost in columns)
        )


if __name__ == "__main__":
    sys.exit(run(main))
