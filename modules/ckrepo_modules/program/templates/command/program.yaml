description: Any command, timed as a whole process

params:
  n: 200000

check: check.py:check

variants:
  awk:
    runner: command
    command: [awk, -v, "n={n}", -f, sum.awk]  # a list of arguments; no shell reads it
