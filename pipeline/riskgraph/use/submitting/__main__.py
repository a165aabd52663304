"""A worker starts a submitted study's driver by this module."""

from riskgraph.use.submitting.driver import main

if __name__ == "__main__":
    main()
