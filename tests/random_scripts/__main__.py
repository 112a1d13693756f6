"""Shows one script and both verdicts on it: `python -m tests.random_scripts SEED`."""

import sys

from tests.random_scripts import trials

outcome = trials.run(int(sys.argv[1]))
print(outcome.script.text, f"planted: {outcome.script.mistake}", outcome.details, sep="\n")
sys.exit(0 if outcome.verdict in trials.AGREEING else outcome.verdict)
