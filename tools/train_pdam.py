"""`uda train` as a script, for torchrun and job schedulers. It takes the same flags."""

import sys

from uda.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
