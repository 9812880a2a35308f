"""Trains with `pixelq train` for several seeds, one after another, and records the evaluations.

    python benchmarks/scores.py NAME SEEDS ENV [OPTIONS OF pixelq train...]
    python benchmarks/scores.py flappy-45s 0,1,2,3,4 flappy --seconds 45

The runs stay in runs/bench/, and a line for each goes to benchmarks/results/scores.jsonl.
"""

import json
import subprocess
import sys
from pathlib import Path

RESULTS = Path(__file__).parent / "results" / "scores.jsonl"


def main(name, seeds, *words):
    for seed in seeds.split(","):
        options = "--seed", seed, "--out", f"runs/bench/{name}-{seed}", "--json"
        command = [sys.executable, "-m", "pixelq", "train", *words, *options]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        row = {"name": name, "seed": int(seed), "command": " ".join(words)} | json.loads(
            done.stdout
        )
        del row["run"], row["returns"], row["scores"]
        old = RESULTS.read_text().splitlines() if RESULTS.exists() else []
        kept = [line for line in old if list(json.loads(line).values())[:2] != [name, int(seed)]]
        RESULTS.write_text("\n".join([*kept, json.dumps(row)]) + "\n")
        print(
            f"{name} seed {seed}: return {row['mean_return']:.1f}, score {row['mean_score']:.1f}, "
            f"{row['capped']} capped, {row['score_per_death'] or 0:.0f} a death; "
            f"{row['steps']:,} steps in {row['seconds']:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
