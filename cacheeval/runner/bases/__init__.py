"""Keeps what was measured of a version, so that a later run against it need not play it all again.

.cacheeval/bases/DATE-KEY.json.gz        the old version's figures in `simulate`
.cacheeval/bases/live/KEY-RUN.json.gz    one version's trials in a `live` run
"""
