"""Verification of one tile, beside the same sums in plain numpy."""

from functools import partial

from benchmarks.timing import cpu_seconds
from gridcast.conventions import TERCILES, Categories
from gridcast.verification.pooled import pooled_scores
from gridcast.verification.tally import Arrays, Question, added, tally
from gridcast.verification.verify import verify
from tests.verification import plain_tally
from tests.verification.hindcasts import STANDARD, hindcast_of, tile_of

CELLS, YEARS = 1024, 65


def _plain_pooled(sums: Arrays, question: Question) -> None:
    for row in range(len(question.models)):
        own = {name: values[row] for name, values in sums.items()}
        plain_tally.pooled_scores(own, question)
        plain_tally.pooled_tables(own)


def tile(models: dict[str, float], categories: Categories) -> None:
    question = Question(categories, tuple(models), 0.27)
    arguments = *tile_of(models, CELLS, YEARS, categories), question
    sums, plain_sums = tally(*arguments)[1], plain_tally.tally(*arguments)[1]
    size = sum(values.nbytes for values in sums.values()) / 1e6
    adding = cpu_seconds(partial(added, [sums] * 10)) / 10
    print(f"{len(models)} models: sums of {size:.1f} MB, added in {1e3 * adding:.1f} ms each")
    for name, job, plain in (
        ("tally", partial(tally, *arguments), partial(plain_tally.tally, *arguments)),
        (
            "pooled",
            partial(pooled_scores, sums, question),
            partial(_plain_pooled, plain_sums, question),
        ),
    ):
        ours = cpu_seconds(job)
        print(f"  {name}: {1e3 * ours:.0f} ms, {cpu_seconds(plain, 2) / ours:.1f}x plain numpy")


if __name__ == "__main__":
    baselines = {"climatology": 0, "esp": 0.3, "trend": 0.35}
    tile(baselines | {f"model {number}": 0.3 + number / 30 for number in range(9)}, STANDARD)
    tile(baselines, TERCILES)
    small = hindcast_of({"climatology": 0, "blend": 0.5}, {"place": 150}, YEARS)
    print(f"verify, 2 models and 150 places: {1e3 * cpu_seconds(partial(verify, small), 5):.0f} ms")
