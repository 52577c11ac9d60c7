"""`python -m cardhive.cli`, which is how p11-kit starts the agent."""

from cardhive.cli.main import main

if __name__ == "__main__":
    main()
