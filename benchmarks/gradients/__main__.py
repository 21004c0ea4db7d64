"""`python -m benchmarks.gradients PART...` times gradients beside their baselines.

`workloads` needs PyTorch, as does `resnet`. `loops` adds JAX if it is installed. A row that fails,
as one with a wrong result does, is reported, and makes the exit status 1.
"""

import argparse
import sys
import traceback

from benchmarks.gradients import models, programs

PARTS = {
    "workloads": programs.workload_rows,
    "loops": programs.loop_rows,
    "gpt2": models.gpt2_rows,
    "resnet": models.resnet_rows,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gradients", description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument(
        "--quick", action="store_true", help="leave out torch.compile and JAX, which compile slowly"
    )
    options, status = parser.parse_args(), 0
    for part in options.parts:
        print(f"\n{part}")
        for name, row in PARTS[part](options.quick).items():
            try:
                print(f"{name:16}{row()}", flush=True)
            except Exception:
                print(f"{name:16}failed\n{traceback.format_exc()}", flush=True)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
