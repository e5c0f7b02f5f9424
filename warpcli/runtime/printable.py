"""Keep users' text, such as a file's name, from breaking a log's line or steering a terminal."""

import re

# Controls, Unicode's own line breaks, and the stand-ins for bytes that are not in the system's encoding.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def printable(text: object) -> str:
    r"""Return the text as one line, with each control character spelled out, as `\n` or `\x1b`."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))
