"""`python -m sensoradd`."""

from sensoradd.cli import main

if __name__ == "__main__":
    main()
