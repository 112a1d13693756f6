"""`python -m mathflow`."""

import sys

from mathflow.cli import main

sys.exit(main())
