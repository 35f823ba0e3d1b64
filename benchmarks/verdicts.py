"""How often `same_person` confirms a stranger, and how often the right person, with and without the site.

python benchmarks/verdicts.py --data_root=DATA --workdir=EMBEDDINGS

A quarter of the people are taken out of the gallery before it is learned, in turn. A search for one of them that
confirms anyone is a false alarm. A search for another is a hit if it confirms that person in another camera.
"""

import collections
import sys

import numpy as np
from site_learning import Labelled, Options, labelled

from dldp_tf import Model, load, similarity
from dldp_tf.cli.command import run
from dldp_tf.site.learning import learn_site
from dldp_tf.site.threshold import FALSE_ALARM_RATE, plain_chances

FOLDS = 4
MOST_QUERIES = 600  # of each kind, in each fold
RATES = (0.01, FALSE_ALARM_RATE, 0.2)


def row(model: Model, queries: Labelled, gallery: Labelled, size: int | None, *, across: bool = True) -> str:
    rng, best = np.random.default_rng(0), collections.defaultdict(list)
    for absent in np.array_split(rng.permutation(np.unique(queries.people)), FOLDS):
        # Junk shows parts of the very people who are meant to be absent.
        rows = gallery[
            np.sort(rng.permutation(np.flatnonzero(~np.isin(gallery.people, absent) & ~gallery.junk))[:size])
        ]
        sides = np.isin(queries.people, absent), np.isin(queries.people, rows.people)
        probes = queries[np.concatenate([rng.permutation(np.flatnonzero(side))[:MOST_QUERIES] for side in sides])]
        if not across:  # A query's own picture, or the next frame, would be no test.
            probes = probes[np.isin(probes.people, absent) | ~np.isin(probes.pictures, rows.pictures)]
        own = probes.people[:, None] == rows.people
        right, threshold = own & ((probes.cameras[:, None] != rows.cameras) | (not across)), model.card.threshold
        kinds = {"false": ~own & ~own.any(axis=1)[:, None], "hit": right, "wrong": ~own & own.any(axis=1)[:, None]}
        scores = similarity(probes.embeddings, rows.embeddings)
        on_site = learn_site(rows.embeddings, rows.cameras, threshold=threshold).chances(probes.embeddings)
        for kind, mask in kinds.items():
            highest = np.where(mask, scores, -1).max(axis=1, keepdims=True)
            plain = plain_chances(threshold, highest, probes.embeddings.domain, len(rows.people))
            for name, chances in (("plain", plain), ("site", np.where(mask, on_site, 1))):
                best[name, kind] += chances.min(axis=1)[mask.any(axis=1)].tolist()

    def share(name: str, kind: str, rate: float = FALSE_ALARM_RATE) -> str:
        return f"{100 * np.mean(np.less_equal(best[name, kind], rate)):.1f}" if best[name, kind] else ""

    cells = [share(name, kind) for name in ("plain", "site") for kind in ("false", "hit", "wrong")]
    return f"{len(rows.people):,} | {' | '.join(cells)} | {' / '.join(share('site', 'false', r) for r in RATES[::2])}"


def main(options: Options) -> None:
    model = load(options.model)
    print(
        "| Set | Rows | Plain: false alarms | Hits | Strangers | Site: false alarms | Hits | Strangers | At 1% / 20% |"
    )
    print("|---|" + "---:|" * 8)
    for name in options.datasets:
        for grey in (False, True)[: 1 + options.grey]:
            queries, gallery = labelled(options, model, name, grey=grey)
            label, camera = name + ", grey" * grey, min(gallery.cameras)
            for size in (30, 1000, None):
                print(f"| {label} | {row(model, queries, gallery, size)} |")
            within = queries[queries.cameras == camera], gallery[gallery.cameras == camera]
            print(f"| {label}, one camera | {row(model, *within, None, across=False)} |", flush=True)


if __name__ == "__main__":
    sys.exit(run(main))
