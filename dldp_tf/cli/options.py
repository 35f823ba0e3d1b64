"""Flags that several binaries share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from dldp_tf.cli.command import GivenFlags
from dldp_tf.settings import Settings, setting

if TYPE_CHECKING:
    from dldp_tf.search.reranking import RerankSettings


@dataclass(frozen=True)
class ModelOption(Settings):
    model: str | None = setting(
        None, help="A model folder, or a bundled model: default or accurate. Left out, an index uses its own."
    )


def refuse_idle_reranking(given: GivenFlags, settings: "RerankSettings") -> None:
    if not settings.rerank:
        given.refuse("rerank_k1", "rerank_k2", "rerank_lambda", because="it goes with --rerank")
    if not settings.query_expansion:
        given.refuse("expansion_k", "expansion_alpha", because="it goes with --query_expansion")
