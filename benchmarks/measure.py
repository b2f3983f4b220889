"""Timing, and printing a result beside its target."""

import platform
import re
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import torch

REFERENCE_GFLOPS = 160  # Training times are scaled to a machine with this matrix multiplication rate.
_WARM_UP_SECONDS = 0.2

# A child process inherits its parent's peak memory, so the command is started from this small parent.
_PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def time_call(function):
    """Return the result of `function()` and the seconds that it took."""
    start_time = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start_time


def measure_seconds(function, run_count=5):
    """Return the median time of `run_count` calls of `function`, after one warm-up call."""
    function()
    return statistics.median(time_call(function)[1] for _ in range(run_count))


def measure_interleaved(*functions, run_count=5):
    """Return each function's median seconds. The calls alternate, so that a slowdown of the machine affects all."""
    rounds = [[_measure_warm_call(function) for function in functions] for _ in range(1 + run_count)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def _measure_warm_call(function):
    """Repeat a short call before timing it: the previous function leaves threads spinning and the caches cold."""
    deadline = time.perf_counter() + _WARM_UP_SECONDS
    while True:
        _, elapsed_seconds = time_call(function)
        if time.perf_counter() > deadline:
            return elapsed_seconds


def measure_gflops():
    """Return the float32 matrix multiplication rate in GFLOP/s."""
    matrix = torch.randn(2048, 2048)
    return 2 * 2048**3 / measure_seconds(lambda: matrix @ matrix) / 1e9


def describe_machine():
    """Print the CPU, its instruction set, the thread count and the GFLOP/s. Return the last."""
    gflops = measure_gflops()
    cpuinfo_path = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", cpuinfo_path.read_text()) if cpuinfo_path.exists() else None
    cpu_name = match[1] if match else platform.processor()
    instruction_set = torch.backends.cpu.get_cpu_capability()
    print(f"{cpu_name}, {instruction_set}, {torch.get_num_threads()} threads, {gflops:.0f} GFLOP/s")
    return gflops


def to_scaled_minutes(elapsed_seconds, gflops):
    """Return the minutes that `elapsed_seconds` at `gflops` would be on the reference machine."""
    return elapsed_seconds / 60 * gflops / REFERENCE_GFLOPS


def format_duration(elapsed_seconds, gflops):
    """Return the measured and the scaled minutes as text."""
    return f"{elapsed_seconds / 60:.2f} min ({to_scaled_minutes(elapsed_seconds, gflops):.2f} scaled)"


def print_result(name, value, target=None, detail="", is_upper_bound=False):
    """Print `value`, and whether it meets `target`, which is a lower bound unless `is_upper_bound`."""
    status = ""
    if target is not None:
        operator = "<=" if is_upper_bound else ">="
        is_met = value <= target if is_upper_bound else value >= target
        status = f"{operator} {target:g} {'ok' if is_met else 'MISSED'}"
    print(f"{name:<58} {value:>8.2f}  {status:<15} {detail}", flush=True)


def print_timing(name, function, inputs, baseline_name=None, baseline=None, run_count=3):
    """Print the milliseconds of `function` on each of the growing `inputs`, and its ratio to `baseline` on the last."""
    *smaller_times, last_time = [measure_seconds(partial(function, item), run_count) for item in inputs]
    detail = "ms"
    if smaller_times:
        detail += ", after " + ", ".join(f"{1e3 * seconds:.3g}" for seconds in smaller_times)
    if baseline:
        baseline_time = measure_seconds(partial(baseline, inputs[-1]), run_count)
        detail += f"; {last_time / baseline_time:.2g} × {baseline_name}"
    print_result(name, 1e3 * last_time, detail=detail)


def measure_command(*arguments, environment=None):
    """Run `pointfold` with `arguments`, and return its seconds and peak gigabytes. Needs Linux."""
    command = [sys.executable, "-c", _PEAK_MEMORY_SCRIPT, sys.executable, "-m", "pointfold", *map(str, arguments)]
    process, seconds = time_call(lambda: subprocess.run(command, env=environment, capture_output=True, text=True))
    if process.returncode:
        raise RuntimeError(process.stderr)
    return seconds, int(process.stdout) * 1024 / 1e9
