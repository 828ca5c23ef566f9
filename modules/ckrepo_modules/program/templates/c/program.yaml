description: A dot product in C, with the compiler's flags as tunables

params:
  n: 100000

arrays:  # the command gets each as the path of a raw binary file
  x: {shape: [n], dtype: float64, fill: positive}
  y: {shape: [n], dtype: float64, fill: positive}
  dot: {shape: [1], dtype: float64, output: true}

reference: reference.py:dot
flops: 2 * n
bytes: 16 * n

variants:
  loop:
    runner: command
    tune:
      OPT: [-O2, -O1, -O3]
      MATH: ["", -ffast-math, -ffast-math -funroll-loops]
    build: [cc, "{OPT}", "{*MATH}", -o, dot, dot.c]  # {*NAME} splits a value into arguments
    command: [./dot, "{n}", "{x}", "{y}", "{dot}"]
    metrics: {time_ms: 'took ([\d.]+) ms'}  # without this, the time is the whole process's
