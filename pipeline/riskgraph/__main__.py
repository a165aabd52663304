"""`python -m riskgraph`."""

from riskgraph.cli.main import main

if __name__ == "__main__":
    main()
