"""Every training flag, defined once. This module imports nothing heavy, so that `--help` is quick."""

from dataclasses import dataclass
from pathlib import Path

from dldp_tf.errors import InputError
from dldp_tf.models.settings import NetworkSettings
from dldp_tf.settings import Settings, setting


@dataclass(frozen=True)
class DataSettings(Settings):
    datasets: tuple[str, ...] = setting((), help="Cards' names, or paths of cards, tables or folders per person.")
    data_root: Path | None = setting(None, help="The folder that holds the named data sets.")
    tfds_dir: Path | None = setting(None, help="Where built sets are kept. Default: TFDS's own folder.")
    held_out: float | None = setting(
        None,
        minimum=0,
        maximum=0.9,
        help="Share of people kept for validation and calibration. Default: 0.05, or more of a small set, to reach 20.",
    )
    seed: int = setting(0, minimum=0, maximum=2**31 - 1, help="Seeds the held-out people, weights and batches.")


@dataclass(frozen=True)
class BatchSettings(Settings):
    batch_size: int = setting(64, minimum=2, help="Pictures in a step, over all replicas.")
    pictures_per_person: int = setting(4, minimum=1, help="K of P x K batches; 1 draws pictures independently.")
    people_per_camera: int = setting(1, minimum=1, help="People drawn together from one camera, as hard negatives.")
    source_balance: float = setting(1.0, minimum=0, maximum=1, help="1 draws sources equally often, 0 by their size.")
    crop_margin: tuple[int, ...] = setting((30, 10), minimum=0, help="Extra height and width before the random crop.")
    camera_effects: float = setting(
        0.0, minimum=0, maximum=2, help="Strength of colour casts, blur, loose boxes and occlusion; 1 is moderate."
    )
    query_effects: float = setting(
        0.0,
        minimum=0,
        maximum=1,
        help="Share of pictures with hidden legs, cut in half, in far too large a box, or grey.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.batch_size % self.pictures_per_person:
            raise InputError(f"batch_size is {self.batch_size}; expected a multiple of pictures_per_person.")
        if len(self.crop_margin) != 2:
            raise InputError(f"crop_margin is {self.crop_margin}; expected height,width.")


@dataclass(frozen=True)
class LearningSettings(Settings):
    losses: tuple[str, ...] = setting(
        ("smoothed_softmax", "contrastive"),
        help="Summed: softmax, smoothed_softmax, triplet, contrastive, or your own as file.py:function.",
    )
    optimizer: str = setting("adamw", choices=("adamw", "sgd"), help="sgd has momentum 0.9.")
    weight_decay: float = setting(5e-4, minimum=0, help="Decay of matrices; biases and norms have none.")
    dropout: float = setting(0.0, minimum=0, maximum=0.95, help="If above 0, ReLU and dropout before the classifier.")
    precision: str = setting("float32", choices=("float32", "bfloat16"), help="bfloat16 is mixed precision.")


@dataclass(frozen=True)
class BaselineSettings(Settings):
    start_from: str | None = setting(None, help="A model folder or bundled model to train further, not --backbone.")
    baseline_steps: int = setting(3000, minimum=1, help="Steps of the baseline.")
    baseline_rate: float = setting(3e-4, minimum=0, help="The baseline's highest learning rate.")
    baseline_schedule: str = setting(
        "cosine", choices=("cosine", "thirds"), help="Warm-up and cosine decay, or a tenth after each third."
    )
    head_rate_factor: float = setting(10.0, minimum=0, help="How much faster the head and the classifier learn.")
    frozen_stages: int = setting(0, minimum=0, help="Leading stages that keep their pretrained weights.")
    refit_head: bool = setting(False, help="Afterwards, solve the head in closed form, to suit unseen cameras.")
    refit_shrinkage: float = setting(0.3, minimum=0.01, help="Pulls that solution's noise estimate towards a sphere.")
    refit_camera_weight: float = setting(
        0.0, minimum=0, maximum=100, help="How strongly it mutes the directions between the pool's cameras."
    )


@dataclass(frozen=True)
class TeachingSettings(Settings):
    teacher: str | None = setting(None, help="A model folder, or a bundled model's name, that guides the baseline.")
    lookalikes: int = setting(
        0, minimum=0, help="Draw a camera's people from this many whom the teacher finds alike; 0 is from all."
    )
    recoloured: int = setting(0, minimum=0, maximum=20, help="Copies of the pool in other colours, as more people.")
    colour_seed: int = setting(
        0, minimum=0, help="Added to --seed for those colours, so that a further round sees new ones."
    )
    imitation: float = setting(0.0, minimum=0, help="Weight of a loss that pulls embeddings to the teacher's.")
    similarity_imitation: float = setting(
        0.0, minimum=0, help="Weight of a loss that pulls the similarities within a batch to the teacher's."
    )
    online_teacher: bool = setting(False, help="Run the teacher in every step, on the student's augmented views.")
    unlabelled: tuple[Path, ...] = setting((), help="Folders of crops without identities, to distil on.")
    unlabelled_per_batch: int | None = setting(
        None, minimum=1, help="How many of those join each batch. Default: a quarter of batch_size."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.teacher is None and (given := [name for name, value in vars(self).items() if value]):
            raise InputError(f"{given[0]} needs a model to learn from; give --teacher.")
        if (self.online_teacher or self.unlabelled) and not (self.imitation or self.similarity_imitation):
            raise InputError(
                "online_teacher and unlabelled serve distillation; give --imitation or --similarity_imitation."
            )
        if self.colour_seed and not self.recoloured:
            raise InputError("colour_seed needs copies to colour; give --recoloured.")
        if self.unlabelled_per_batch and not self.unlabelled:
            raise InputError("unlabelled_per_batch needs crops to draw from; give --unlabelled.")


@dataclass(frozen=True)
class DiscoverySettings(Settings):
    domains: int = setting(8, minimum=1, help="k: the number of domains and experts.")
    split: int = setting(-1, help="Stages that all experts share: 0 is none, as published; -1 is all but the head.")
    discovery_start: str = setting(
        "baseline", choices=("baseline", "autoencoder", "random"), help="What is clustered first; random is a control."
    )
    autoencoder_steps: int = setting(2000, minimum=1, help="Steps of the autoencoder start.")
    kmeans_runs: int = setting(25, minimum=1, help="k-means runs in a round; the best is kept.")
    discovery_steps: int = setting(300, minimum=1, help="Fine-tuning steps in a round.")
    discovery_rate: float = setting(1e-3, minimum=0, help="The first rounds' rate; a tenth after every two rounds.")
    discovery_stop: float = setting(0.01, minimum=0, maximum=1, help="Stop when a smaller share changes domain.")
    discovery_rounds: int = setting(10, minimum=1, help="Stop after this many rounds in any case.")


@dataclass(frozen=True)
class ExpertSettings(Settings):
    expert_steps: int = setting(300, minimum=0, help="Steps of each expert.")
    expert_rate: float = setting(1e-4, minimum=0, help="The experts' learning rate.")
    mining_steps: int = setting(100, minimum=0, help="Further steps on the pictures that an expert misclassifies.")
    mining_rate: float = setting(1e-5, minimum=0, help="The rate of those steps.")
    expert_share: float = setting(
        1.0, minimum=0, maximum=1, help="Share of its change that an expert keeps; less holds it near the baseline."
    )


@dataclass(frozen=True)
class JobSettings(Settings):
    """Where and how the work runs. None of it changes what is learned, so none of it is compared on resuming."""

    workdir: Path | None = setting(None, help="The run folder.")
    baseline: Path | None = setting(None, help="Another run folder, whose finished baseline is reused.")
    strategy: str = setting(
        "single", choices=("single", "mirrored", "workers"), help="One device, all local GPUs, or TF_CONFIG's workers."
    )
    only_experts: tuple[int, ...] = setting((), minimum=0, help="Train just these experts, as one of several jobs.")
    validations: int = setting(4, minimum=0, help="How often the held-out people are scored while the baseline trains.")
    checkpoint_seconds: float = setting(120.0, minimum=0, help="Time between checkpoints.")


@dataclass(frozen=True)
class Recipe:
    """All of the above. Every training stage takes one, and records the parts that it used."""

    job: JobSettings
    data: DataSettings
    network: NetworkSettings
    batches: BatchSettings
    learning: LearningSettings
    baseline: BaselineSettings
    teaching: TeachingSettings
    discovery: DiscoverySettings
    experts: ExpertSettings

    @property
    def unlabelled_per_batch(self) -> int:
        usual = max(1, self.batches.batch_size // 4) if self.teaching.unlabelled else 0
        return self.teaching.unlabelled_per_batch or usual
