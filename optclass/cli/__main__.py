"""``python -m optclass.cli``."""

from optclass.cli import main

if __name__ == "__main__":
    main()
