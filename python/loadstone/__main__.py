import sys

from loadstone_cli import main

if __name__ == "__main__":
    sys.exit(main())
