"""What a user may ask for. The command line, pipelines, manifests and Python all read it from here."""

from warpcli.commands.options import *  # noqa: F403
from warpcli.commands.table import *  # noqa: F403
