"""`python train.py AGENT ENV [options]` is `playfield train AGENT ENV [options]`."""

import sys

from playfield.commands.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
