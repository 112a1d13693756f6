"""The long run: `python -m tests.random_programs 0:5000 --jobs 2`. It fails unless all agree."""

import argparse
import gc
import multiprocessing
import os
import resource
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor

# TensorFlow keeps something of every graph, so each process serves this many programs and ends.
_PROGRAMS_PER_PROCESS = 200
_COLUMNS = ("programs", "calls", "refused", "disagreed", "not ours")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", help="FIRST:STOP, or one seed, whose program is then printed")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    first, _, stop = options.seeds.partition(":")
    seeds = range(int(first), int(stop or int(first) + 1))
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # The processes inherit these imports. TensorFlow may be forked until it has run an op.
    import tensorflow as tf

    import mathflow.runtime.runner  # noqa: F401
    from tests.random_programs import trials

    tf.get_logger().setLevel("ERROR")
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    gc.freeze()
    counts, step = defaultdict(Counter), _PROGRAMS_PER_PROCESS * options.jobs
    for start in range(0, len(seeds), step):
        with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("fork")) as pool:
            for outcome in pool.map(trials.run, seeds[start : start + step]):
                _record(outcome, counts, show_program=not stop)
        print(f"{counts['all']['programs']} of {len(seeds)}", file=sys.stderr)
    _report(counts)
    return bool(counts["all"]["refused"] or counts["all"]["disagreed"])


def _record(outcome, counts, show_program):
    program = outcome.program
    for row in ("all", f"run: {program.scenario}", *(f"has: {f}" for f in program.features)):
        counts[row].update({"programs": 1, "calls": outcome.calls, outcome.verdict: 1})
    if show_program:
        print(program.model, outcome.details, sep="\n")
    if outcome.verdict != "agreed":
        reason = " ".join(outcome.details.strip().splitlines()[-1].split())[:160]
        print(f"seed {outcome.seed} ({program.scenario}): {outcome.verdict}: {reason}", flush=True)


def _report(counts):
    print(f"{'':26}", *(f"{column:>10}" for column in _COLUMNS))
    for row in sorted(counts):
        print(f"{row:26}", *(f"{counts[row][column]:10}" for column in _COLUMNS))
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = (used.ru_utime + used.ru_stime) / max(counts["all"]["programs"], 1)
    print(f"{seconds:.2f} s of CPU a program; the largest process had {used.ru_maxrss >> 10} MB")


if __name__ == "__main__":
    sys.exit(main())
