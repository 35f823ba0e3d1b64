"""`dldp STAGE --flag=value`: hands over to the stage's binary."""

import importlib
import sys
from collections.abc import Sequence

from dldp_tf.cli.command import BAD_INPUT, exit_status, run

STAGES = {
    "search": "find a person in a folder, a video or an index",
    "index": "add pictures, scenes or video to an index",
    "people": "group an index's appearances into people",
    "forget": "erase one person from an index",
    "embed": "write the embeddings of a folder of crops",
    "track": "write a video's tracks as MOTChallenge text",
    "serve": "start the REST server and the search page",
    "bulk": "index or embed on a cluster, through Apache Beam",
    "adapt": "fit a model to your cameras, without labels",
    "evaluate": "score a model on a data set",
    "demo": "train, index and search, on rendered people",
    "pipeline": "prepare, train_baseline, discover, train_experts and export, in order",
    "prepare": "check data sets and build them with TFDS",
    "train_baseline": "train one network on all people",
    "discover": "find prototype domains and train their selector",
    "train_experts": "train one expert for each domain",
    "train_detector": "train the small person detector",
    "export": "write a model folder with its SavedModel",
}


def main(arguments: Sequence[str] | None = None) -> int:
    stage, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if stage in ("--help", "-h", "help"):
        print("usage: dldp STAGE --flag=value ...\n")
        print(*(f"  {name:16}{summary}" for name, summary in STAGES.items()), sep="\n")
        print("\n`dldp STAGE --help` lists a stage's flags, and `dldp --version` names the release.")
        return 0
    if stage == "--version":
        from importlib.metadata import version  # Slow to import.

        print(f"dldp {version('dldp-tf')}")
        return 0
    if stage not in STAGES:
        print(f'error: no stage is called "{stage}"; expected one of {", ".join(STAGES)}.', file=sys.stderr)
        return BAD_INPUT
    return exit_status(lambda: run(importlib.import_module(f"dldp_tf.cli.{stage}").main, rest))


if __name__ == "__main__":
    sys.exit(main())
