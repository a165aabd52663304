"""`python -m riskgraph`."""

from riskgraph.use.cli.main import main

if __name__ == "__main__":
    main()
