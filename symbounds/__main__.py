"""The entry point of the `symbounds` command and of `python -m symbounds`."""

from symbounds.cli.startup import configure_process
lazy from symbounds.cli import commands


def main() -> None:
    configure_process()
    commands.main()


if __name__ == "__main__":
    main()
