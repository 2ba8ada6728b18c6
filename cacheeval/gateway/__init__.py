"""The loopback server between an agent and its provider: it records, forwards and scripts."""
