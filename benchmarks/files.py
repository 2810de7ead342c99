"""A million trial rows from file to fit, against a bare pandas.read_csv of the same file.

Each run is in a separate process, with the libraries already loaded. Time is the minimum CPU time of the runs,
which is least affected by other load. Memory is the process's peak. Needs Linux or macOS.
"""

import argparse
import tempfile
import time
from pathlib import Path

from .timing import get_peak_memory_mb, run_in_new_process

RESPONSE_CODINGS = {"numbers": (0, 1), "TRUE/FALSE": ("FALSE", "TRUE"), "words": ("incorrect", "correct")}
FIT_OPTIONS_BY_SCENARIO: dict[str, dict[str, str] | None] = {
    "read_csv": None,
    "one fit": {},
    "by participant": {"by": "participant"},
}


def write_trials_csv(path: Path, coding: str, row_count: int) -> None:
    """Write `row_count` simulated trials to `path`, with responses in the given `coding`."""
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(0)
    delay = rng.integers(0, 11, row_count)
    correct = rng.random(row_count) < 1 / (1 + np.exp(-3 * 0.8**delay))
    columns = {
        "participant": np.char.add("p", (np.arange(row_count) // 5000).astype(str)),
        "trial": np.arange(row_count) % 5000 + 1,
        "delay": delay,
        "correct": np.array(RESPONSE_CODINGS[coding])[correct.astype(int)],
        "rt": rng.lognormal(-0.5, 0.3, row_count).round(3),
    }
    pd.DataFrame(columns).to_csv(path, index=False)


def measure_scenario(path: Path, options: dict[str, str] | None) -> tuple[float, float]:
    """Fit `path` with `options`, or only read it if they are None. Return CPU seconds and peak memory in MB."""
    import pandas as pd

    if options is not None:
        import chardet

        from cogfit import fit

        chardet.detect(b"x,y\n", include_encodings=["ascii", "cp1252"])  # its first call loads its tables

    start_time = time.process_time()
    if options is None:
        pd.read_csv(path)
    else:
        fit(path, "retention", x="delay", y="correct", **options).to_dict()
    return time.process_time() - start_time, get_peak_memory_mb()


def main() -> None:
    """Run each scenario for each coding of responses, and print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as data_directory:
        path = Path(data_directory, "trials.csv")
        print(f"| Responses | {' | '.join(FIT_OPTIONS_BY_SCENARIO)} |\n" + "| --- " * 4 + "|")
        for coding in RESPONSE_CODINGS:
            run_in_new_process(write_trials_csv, path, coding, options.rows)
            fastest_runs = {
                name: min(run_in_new_process(measure_scenario, path, fit_options) for _ in range(options.runs))
                for name, fit_options in FIT_OPTIONS_BY_SCENARIO.items()
            }
            baseline_seconds, baseline_mb = fastest_runs["read_csv"]
            cells = (
                f"{seconds:.2f} s ({seconds / baseline_seconds:.1f}×), {peak_mb:.0f} MB ({peak_mb / baseline_mb:.1f}×)"
                for seconds, peak_mb in fastest_runs.values()
            )
            print(f"| {coding} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
