"""Makes a bundled model: trains the runs that flags/bundled.toml lists for it, scores it, and completes its card.

    python benchmarks/bundle.py --model=default --data_root=DATA --workdir=runs

WORKDIR/bundled/MODEL then has the files for dldp_tf/bundled/MODEL. Run it again to go on after a stop.
"""

import dataclasses
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any

from commands import command
from PIL import Image

from dldp_tf.cli.command import run
from dldp_tf.data.boxes import cut_out
from dldp_tf.data.pictures import list_pictures, read_picture
from dldp_tf.data.sources import load_dataset
from dldp_tf.errors import InputError
from dldp_tf.evaluation.benchmark import evaluate
from dldp_tf.runtime.model import load
from dldp_tf.search.framing import with_margin
from dldp_tf.settings import Settings, setting
from dldp_tf.storage import atomic, packaged, private_folder
from dldp_tf.training.detector.annotations import MASK_ENDING, read_people


@dataclasses.dataclass(frozen=True)
class Options(Settings):
    model: str = setting(help="A run that has weak spots in the plan: default or accurate.")
    data_root: Path = setting(help="The folder that holds the training and test sets.")
    workdir: Path = setting(help="Gets a folder for each run. Models share the runs that they have in common.")
    plan: Path = setting(packaged("flags") / "bundled.toml", help="The runs, and what each model's card says.")


def crops_of(scenes: str, options: Options) -> Path:
    """A folder of the upright people in a set of annotated scenes."""
    source, folder = options.data_root / scenes, options.workdir / "crops" / scenes
    if folder.exists():
        return folder
    with atomic(folder) as draft:
        draft.mkdir()
        for number, scene in enumerate(path for path in list_pictures(source) if not path.name.endswith(MASK_ENDING)):
            pixels = read_picture(scene)
            for person, box in enumerate(read_people(scene, source, pixels, ())):
                if box[3] >= max(64, 1.6 * box[2]):
                    Image.fromarray(cut_out(pixels, with_margin(box))).save(draft / f"{number}_{person}.png")
    return folder


def train(name: str, runs: dict[str, Any], options: Options) -> Path:
    """The run's model folder, after those of the runs that it leans on."""
    leans_on = {flag: runs[name][flag] for flag in ("teacher", "start_from") if flag in runs[name]}
    folders = {earlier: train(earlier, runs, options) for earlier in dict.fromkeys(leans_on.values())}
    flags: dict[str, object] = {"data_root": options.data_root, "workdir": options.workdir / name}
    flags |= {flag: folders[earlier] for flag, earlier in leans_on.items()}
    unlabelled = [options.data_root / folder for folder in runs[name].get("unlabelled", [])]
    unlabelled += [crops_of(folder, options) for folder in runs[name].get("unlabelled_scenes", [])]
    if unlabelled:
        flags["unlabelled"] = ",".join(map(str, unlabelled))
    own = [f"--{flag}={value}" for flag, value in flags.items()]
    if subprocess.run([*command("pipeline"), *runs[name]["flags"], *own], check=False).returncode:
        raise SystemExit(f"The run {name} did not finish.")
    return options.workdir / name / "model"


def main(options: Options) -> None:
    plan = tomllib.loads(options.plan.read_text(encoding="utf-8"))
    described = {name: entry for name, entry in plan["runs"].items() if "weak_spots" in entry}
    if options.model not in described:
        raise InputError(f'model is "{options.model}"; expected {" or ".join(described)}.')
    tests = [load_dataset(name, options.data_root) for name in plan["tests"]]
    private_folder(options.workdir)
    model = load(train(options.model, plan["runs"], options))
    scores = dict(model.card.scores)
    for dataset in tests:
        summary = evaluate(model, dataset).summary()
        scores[dataset.name] = {name: round(summary[name], 1) for name in ("map", "rank1")}
    output, words = options.workdir / "bundled" / options.model, described[options.model]
    shutil.copytree(model.folder, output, ignore=shutil.ignore_patterns(".*", "saved_model"), dirs_exist_ok=True)
    dataclasses.replace(model.card, scores=scores, terms=words["terms"], weak_spots=words["weak_spots"]).write(output)
    print(f"{output}: model {model.model_id}, {scores}")


if __name__ == "__main__":
    sys.exit(run(main))
