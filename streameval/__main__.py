"""The command line's entry: what must be set before the libraries load."""

import gc
import os


def main() -> None:
    gc.disable()  # imports make many objects and no garbage; `tune_for_batches` turns it on again
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # no matrix here is large, and its idle threads spin
    from streameval.cli import main as commands

    commands.main()


if __name__ == "__main__":
    main()
