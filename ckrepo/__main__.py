"""`python -m ckrepo` is the `ck-lite` command."""

from ckrepo.cli import main

raise SystemExit(main())
