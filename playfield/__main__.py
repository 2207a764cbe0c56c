import sys

from playfield.commands.main import main

sys.exit(main())
